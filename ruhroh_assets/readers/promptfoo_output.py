"""The parts of promptfoo's output that are read. A field of type `Any` is only ever hashed."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from ruhroh_assets.readers.json_fields import (
    Dollars,
    Instant,
    Name,
    Part,
    TokenCount,
    logged_tokens,
)
from ruhroh_assets.technical import usage_shapes
from ruhroh_assets.technical.model_usage import unknown_fields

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


class _Camel(Part):
    model_config = ConfigDict(alias_generator=to_camel)


class _Open(_Camel):
    model_config = ConfigDict(extra="allow")


class _Details(_Open):
    reasoning: TokenCount | None = None
    cache_read_input_tokens: TokenCount | None = None
    cache_creation_input_tokens: TokenCount | None = None


class Usage(_Open):
    prompt: TokenCount | None = None
    completion: TokenCount | None = None
    cached: TokenCount | None = None  # from promptfoo's cache, or for some providers from theirs
    total: TokenCount | None = None
    completion_details: _Details | None = None
    # Other models' usage, outside the counts above.
    assertions: "Usage | None" = None
    attacker: "Usage | None" = None
    generation: "Usage | None" = None
    incurred_token_usage: "Usage | None" = None  # the part that was not replayed

    @property
    def unknown(self) -> tuple[str, ...]:
        details = self.completion_details or _Details()
        others = {"completionDetails": details.model_extra} | (self.model_extra or {})
        return unknown_fields(others, _KNOWN_USAGE)

    @property
    def cache_reads(self) -> int | None:
        """Return the input tokens that the provider read from its own cache."""
        stated = (self.completion_details or _Details()).cache_read_input_tokens
        within = 0 < (self.cached or 0) <= (self.prompt or 0) and not self.incurred_token_usage
        return self.cached if within and not stated else stated

    @property
    def sides(self) -> int:
        return (self.prompt or 0) + (self.completion or 0)

    @property
    def tokens(self) -> usage_shapes.Tokens:
        details = self.completion_details or _Details()
        return logged_tokens(
            self.prompt,
            self.completion,
            cached_input_tokens=self.cache_reads,
            cache_write_tokens=details.cache_creation_input_tokens,
            reasoning_tokens=details.reasoning,
            total_tokens=self.total,
        )


class _Response(_Camel):
    output: Any = None
    error: Any = None
    token_usage: Usage | None = None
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
        value = usage_shapes.first_at(holders, (f"set.assertionSet.{name}", f"one.{name}"))
        return float(value) if isinstance(value, int | Decimal) else None

    def undecided(self, threshold: float | None) -> bool:
        """Return whether this failure could have been a pass, had every grader answered."""
        if self.passed:
            return False
        parts = list(_outermost(self.component_results or ()))
        flagged = usage_shapes.value_at(self.metadata, "graderError") is True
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
    def usage(self) -> Usage:
        return (self.response and self.response.token_usage) or Usage()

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
        if self.failure_reason == _ERROR or (
            self.error and not grading and not self.failure_reason
        ):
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
    token_usage: Usage = Field(default_factory=Usage)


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
