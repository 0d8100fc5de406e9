"""The parts of promptfoo's JSON output that are read, and the system behind each result."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from ruhroh_assets.core.contract import Json
from ruhroh_assets.readers.json_fields import (
    Dollars,
    Instant,
    Name,
    Part,
    TokenCount,
    fingerprint,
    logged_tokens,
    plain_name,
)
from ruhroh_assets.readers.systems import (
    LOCAL,
    endpoint_setting,
    endpoints_in,
    identity_text,
    provider_and_model,
    region_at,
    served_locally,
    system_settings,
)
from ruhroh_assets.technical.model_usage import SEARCH_MODEL, unknown_fields
from ruhroh_assets.technical.usage_shapes import Tokens, first_at, price_tier, region_of, value_at

_ERROR = 2  # of `failureReason`; 1 is a failed assertion
# How a grader's own failure starts. Older versions, and some assertions still, don't flag it.
_OUTAGE = re.compile(
    r"API (call )?error: |Moderation API error: |Webhook error: |Could not perform remote grading"
    r"|Could not extract JSON from |No embedding$|Embedding not found$|Unknown error fetching "
)
_TIMEOUT = re.compile(r"Evaluation timed out after ")
# Predictions are within the completion.
_KNOWN_USAGE = {
    "numRequests",
    "completionDetails.acceptedPrediction",
    "completionDetails.rejectedPrediction",
}
# `vendor:model`, or `vendor:api:model`.
_MODEL = re.compile(r"([\w-]+):(?:(?:chat|completion|responses|messages|converse):)?(.+)")
# The `promptfoo:` providers are strategies that call the evaluation's own provider.
_SCRIPTS = ("exec", "file", "golang", "promptfoo", "python", "ruby", "webhook")
_PROVIDER_FILE = re.compile(r"file://.*\.(?:ya?ml|json)")
_PRICES = ("cost", "inputCost", "outputCost")
_BOOKKEEPING = ("basePath", "delay", "apiKeyEnvar", "apiKeyRequired", *_PRICES)
# Prompts share a target, but not if they set the model up differently.
_MODEL_SETTING = re.compile(r"(?i)reasoning|effort|thinking|verbosity|temperature|^model$|tier$")
_PAID_TOOL = re.compile(
    r"(?i)web_?search|file_search|google_?search|code_?(?:interpreter|execution)|image_generation"
)


class _Camel(Part):
    model_config = ConfigDict(alias_generator=to_camel)


class _Details(_Camel, extra="allow"):
    reasoning: TokenCount | None = None
    cache_read_input_tokens: TokenCount | None = None
    cache_creation_input_tokens: TokenCount | None = None


class _Usage(_Camel, extra="allow"):
    prompt: TokenCount | None = None
    completion: TokenCount | None = None
    cached: TokenCount | None = None  # from promptfoo's cache, or for some providers from theirs
    total: TokenCount | None = None
    completion_details: _Details | None = None
    # Other models' usage, outside the counts above.
    assertions: "_Usage | None" = None
    attacker: "_Usage | None" = None
    generation: "_Usage | None" = None
    incurred_token_usage: "_Usage | None" = None  # the part that was not replayed

    @property
    def details(self) -> _Details:
        return self.completion_details or _Details()

    @property
    def unknown(self) -> tuple[str, ...]:
        others = {"completionDetails": self.details.model_extra} | (self.model_extra or {})
        return unknown_fields(others, _KNOWN_USAGE)

    @property
    def cache_reads(self) -> int | None:
        """Return the input tokens that the provider read from its own cache."""
        stated = self.details.cache_read_input_tokens
        within = 0 < (self.cached or 0) <= (self.prompt or 0) and not self.incurred_token_usage
        return self.cached if within and not stated else stated

    @property
    def sides(self) -> int:
        return (self.prompt or 0) + (self.completion or 0)

    @property
    def tokens(self) -> Tokens:
        return logged_tokens(
            self.prompt,
            self.completion,
            cached_input_tokens=self.cache_reads,
            cache_write_tokens=self.details.cache_creation_input_tokens,
            reasoning_tokens=self.details.reasoning,
            total_tokens=self.total,
        )


class _Response(_Camel):
    output: Any = None
    error: Any = None
    token_usage: _Usage | None = None
    cached: bool | None = None


class Provider(_Camel):
    id: str
    label: str | None = None
    config: Any = None


class _Test(_Camel):
    description: Any = None
    vars: Any = None
    assertions: Any = Field(None, alias="assert")
    threshold: float | None = None
    options: Any = None
    provider: Any = None  # answers in place of the evaluation's
    provider_output: Any = None


class _Grading(_Camel):
    passed: bool | None = Field(None, alias="pass")
    score: float | None = None
    reason: Any = None
    assertion: Any = None
    metadata: Any = None
    component_results: "list[_Grading | None] | None" = None

    def _setting(self, name: str) -> float | None:
        """Return the `weight` or `threshold` of the assertion, or of the set of them."""
        holders = {"set": self.metadata, "one": self.assertion}
        value = first_at(holders, (f"set.assertionSet.{name}", f"one.{name}"))
        return float(value) if isinstance(value, int | Decimal) else None

    def undecided(self, threshold: float | None) -> bool:
        """Return whether this failure could have been a pass, had every grader answered."""
        if self.passed:
            return False
        parts = list(_outermost(self.component_results or ()))
        flagged = value_at(self.metadata, "graderError") is True
        if flagged or not parts:
            return flagged or bool(_OUTAGE.match(str(self.reason)))
        unanswered = [part.undecided(part._setting("threshold")) for part in parts]
        if not any(unanswered):
            return False
        best, whole = 0.0, 0.0
        for part, lost in zip(parts, unanswered, strict=True):
            if threshold is None and not (lost or part.passed):
                return False
            weight = 1 if (stated := part._setting("weight")) is None else stated
            best, whole = best + weight * (1 if lost else part.score or 0), whole + weight
        return best >= whole * (threshold or 0)


def _outermost(results: Sequence[_Grading | None]) -> Iterator[_Grading]:
    """Yield the results of the top level: promptfoo lists a set's members again after it."""
    index = 0
    while index < len(results):
        if result := results[index]:
            yield result
            index += len(result.component_results or ())
        index += 1


class Result(_Camel):
    id: Name | None = None
    provider: Provider
    prompt_id: Any = None
    prompt_idx: int | None = None  # its column: one prompt of one provider
    repeat_index: int | None = None
    prompt: Any = None
    test_case: _Test = Field(default_factory=_Test)
    vars: Any = None
    response: _Response | None = None
    success: bool
    failure_reason: int | None = None
    error: Any = None
    grading_result: _Grading | None = None
    cost: Dollars | None = None
    latency_ms: float | None = Field(None, ge=0)

    @property
    def usage(self) -> _Usage:
        return (self.response and self.response.token_usage) or _Usage()

    @property
    def replayed(self) -> bool:
        """Return whether promptfoo's cache gave the answer. Some say so only in the usage."""
        marked = self.response and self.response.cached
        return bool(marked or (self.usage.cached and not self.usage.sides))

    @property
    def error_type(self) -> str | None:
        """Return why the result has no verdict, if something broke."""
        grading, response = self.grading_result, self.response or _Response()
        # `error` also holds the text of a failed assertion.
        unexplained = self.error and not grading and not self.failure_reason
        if self.failure_reason == _ERROR or unexplained:
            if _TIMEOUT.match(str(self.error)):
                return "timeout"
            # An assertion threw, and left no result.
            answered = response.output is not None and not response.error and not grading
            return "grader_error" if answered else "provider_error"
        lost = grading and not self.success and grading.undecided(self.test_case.threshold)
        return "grader_error" if lost else None

    @property
    def judged(self) -> bool:
        """Return whether the result has a verdict. promptfoo passes a test with no assertion."""
        unchecked = self.grading_result and self.grading_result.reason == "No assertions"
        return not (self.error_type or unchecked)


class _Stats(_Camel):
    successes: TokenCount = 0
    failures: TokenCount = 0
    errors: TokenCount = 0
    token_usage: _Usage = Field(default_factory=_Usage)


class _Summary(_Camel):
    timestamp: Instant | None = None
    results: list[Result]
    stats: _Stats = Field(default_factory=_Stats)


class _Metadata(_Camel):
    promptfoo_version: Name | None = None


class _Config(_Camel):
    providers: Any = None


class Output(_Camel):
    """What `promptfoo eval --output FILE.json` writes."""

    eval_id: Name | None = None
    results: _Summary
    config: _Config | None = None
    metadata: _Metadata | None = None


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


class _Rates(NamedTuple):
    provider: str | None = None
    model: str | None = None
    tier: str | None = None
    region: str | None = None


@dataclass(frozen=True)
class System:
    """A provider with the settings that one result was asked under."""

    provider: Provider
    settings: Json  # the provider's, and the prompt's for the model
    request: Json  # with all the others of the prompt and of the test
    declaration_hash: str | None
    config_unseen: bool  # it is declared in a file that the output only names

    @cached_property
    def identity(self) -> str | None:
        settings = {key: value for key, value in self.settings.items() if key not in _BOOKKEEPING}
        shown = system_settings(settings) | endpoint_setting(self._endpoints)
        return identity_text(plain_name(self.provider.id), shown)

    @cached_property
    def _endpoints(self) -> list[str]:
        return endpoints_in(self.settings)

    def _sent(self, name: str) -> object:
        return first_at(self.request, (f"passthrough.{name}", f"extra_body.{name}", name))

    @cached_property
    def rates(self) -> _Rates:
        """Return what chooses the rates. A script names no model."""
        named = _MODEL.fullmatch(plain_name(self.provider.id))
        if not named or named[1] in _SCRIPTS:
            return _Rates()
        chosen = self._sent("model")
        name = plain_name(chosen) if isinstance(chosen, str) and chosen else named[2]
        endpoint = next(iter(self._endpoints), None)
        vendor, model = provider_and_model(f"{named[1]}/{name}")
        tiers = (self._sent(key) for key in ("service_tier", "speed"))
        return _Rates(
            LOCAL if served_locally(name, endpoint) else vendor,
            model,
            price_tier(*(tier for tier in tiers if isinstance(tier, str))),
            region_of(self._sent("inference_geo") or region_at(endpoint)),
        )

    @cached_property
    def paid_tools(self) -> list[str]:
        """Return the provider's own tools that were on offer. No result counts their calls."""
        tools = self._sent("tools")
        kinds = (
            str(tool.get("type") or list(tool))
            for tool in (tools if isinstance(tools, list) else ())
            if isinstance(tool, dict)
        )
        names = [f"tools.{paid[0]}" for kind in kinds if (paid := _PAID_TOOL.search(kind))]
        searching = SEARCH_MODEL.search(self.rates.model or "")
        if searching or self._sent("web_search_options") is not None:
            names.append("web_search")
        if self.config_unseen and self.rates.model:  # it may have named any of them
            names.append("providers.config")
        return names

    def is_priced_by(self, release: str | None) -> bool:
        """Return whether that promptfoo is known to use the rates of this tier and region."""
        tier, region = self.rates.tier, self.rates.region
        if not (tier or region) or any(key in self.request for key in _PRICES):
            return True
        version = tuple(map(int, re.findall(r"\d+", release or "")))
        known = self.provider.id.startswith("openai:") and tier in ("flex", "priority")
        return known and not region and version >= (0, 126)


def _declared(output: Output) -> Iterator[Provider]:
    """Yield the configuration's providers, each written as an id, an object, or `{id: object}`."""
    providers = output.config and output.config.providers
    for item in providers if isinstance(providers, list) else [providers]:
        options = {"id": item} if isinstance(item, str) else _mapping(item)
        if "id" not in options and len(options) == 1:
            [(name, given)] = options.items()
            options = {"id": name} | _mapping(given)
        label = options.get("label")
        yield Provider(
            id=str(options.get("id")),
            label=str(label) if label else None,
            config=options.get("config"),
        )


def _candidates(name: str, label: str | None, declared: list[Provider]) -> list[Provider]:
    """Return the declarations that fit a provider, which may report its id in another form."""
    labelled = [item for item in declared if item.label == label]
    exact = [item for item in labelled if item.id == name]
    if exact or label or len(declared) == 1:
        return exact or labelled
    return [item for item in labelled if _short(item.id) == _short(name)]


def _short(name: str) -> str:
    return _MODEL.sub(r"\1:\2", name)


def _stand_in(row: Result) -> Provider | None:
    """Return the model that the test names to answer it, in place of the column's provider."""
    given = row.test_case.provider
    name = given if isinstance(given, str) else value_at(given, "id")
    named = _MODEL.fullmatch(plain_name(name)) if isinstance(name, str) else None
    if not named or named[1] in _SCRIPTS:
        return None
    return Provider(id=name, config=value_at(given, "config"))


def systems_of(output: Output) -> list[System]:
    """Return the system behind each result, in their order."""
    rows, declared = output.results.results, list(_declared(output))
    columns: dict[tuple[str, str | None], set[int]] = defaultdict(set)
    for row in rows:
        columns[row.provider.id, row.provider.label or None].add(row.prompt_idx or 0)
    declared_ids = {name for item in declared for name in (item.id, _short(item.id))}
    in_files = any(map(_PROVIDER_FILE.fullmatch, declared_ids))
    known: dict[str, System] = {}
    found = []
    for row in rows:
        key, stand_in = (row.provider.id, row.provider.label or None), _stand_in(row)
        provider = stand_in or row.provider
        configs = [] if stand_in else [item.config for item in _candidates(*key, declared)]
        config = provider.config or _config_of(row, configs, sorted(columns[key]))
        # A result's prompt also holds its test's options, and those belong to the task.
        sent, options = _mapping(value_at(row.prompt, "config")), _mapping(row.test_case.options)
        prompted = {k: v for k, v in sent.items() if k not in options and _MODEL_SETTING.search(k)}
        config, digest = _mapping(config), fingerprint(configs) if configs else None
        unseen = in_files and not (config or stand_in or provider.id in declared_ids)
        system = System(provider, config | prompted, config | sent, digest, unseen)
        found.append(known.setdefault(repr(system), system))
    return found


def _config_of(row: Result, configs: list[object], columns: list[int]) -> object:
    """Return the row's among the configurations of providers that share an id and a label."""
    if all(config == configs[0] for config in configs):
        return configs[0] if configs else None
    # promptfoo lays out all of one provider's prompts, then the next one's.
    each, uneven = divmod(len(columns), len(configs))
    if uneven:
        return {"column": row.prompt_idx}
    return configs[columns.index(row.prompt_idx or 0) // each]
