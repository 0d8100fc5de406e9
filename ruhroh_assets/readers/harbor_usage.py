"""What the agent of a Harbor trial used and cost, from its result and its ATIF trajectory."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from pydantic import Field, ValidationError

from ruhroh_assets.analysis.findings.traces import family
from ruhroh_assets.core.contract import Coverage, Json
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.money import exact_sum
from ruhroh_assets.prices.price_list import canonical_model
from ruhroh_assets.readers.base import SourceFile, Unit
from ruhroh_assets.readers.calls.lookalikes import counts_in
from ruhroh_assets.readers.harbor_trial import AgentResult, Counts, System, Trial, TrialStep
from ruhroh_assets.readers.json_fields import (
    Dollars,
    Label,
    Part,
    TokenCount,
    logged_tokens,
    plain_name,
    set_estimate,
    set_tokens,
)
from ruhroh_assets.readers.systems import provider_and_model
from ruhroh_assets.technical.model_usage import (
    Extra,
    ModelUsage,
    unknown_fields,
    unknown_text,
    usage_columns,
)
from ruhroh_assets.technical.runs import Run
from ruhroh_assets.technical.usage_shapes import (
    Tokens,
    UsageError,
    count_of,
    first_at,
    price_tier,
    region_of,
)

# `extra` is free in form. These are the names that Harbor's agents give to what is priced.
_WRITES = (
    *("cache_creation_input_tokens", "cache_write_input_tokens", "cache_write_tokens"),
    *("input_cache_creation", "total_cache_creation_input_tokens"),
    "total_cache_write_input_tokens",
)
_HOUR_WRITES = "cache_creation.ephemeral_1h_input_tokens"
_SEARCHES = "server_tool_use.web_search_requests"
_PRICED = {*_WRITES, _HOUR_WRITES, _SEARCHES}
# Parts or repeats of the counts, and what isn't charged for.
_FREE = re.compile(
    r"(?:total_|pi_total_)?(?:tokens|(?:reasoning|thinking|thoughts?)(?:_output)?_tokens)"
    r"|(?:total_)?(?:cache_read|cached)(?:_input|_content)?_tokens"
    r"|cache_creation\.ephemeral_5m_input_tokens|server_tool_use\.web_fetch_requests"
    r"|output_tokens_details\.(?:thinking|reasoning)_tokens|last_token_usage\..*"
    r"|.*(?:_ms|_msec|_sec|_seconds|_turns|_steps|_count|context_tokens|context_window)"
)
TRAJECTORY = re.compile(
    r"(|.*?/)(?:steps/([^/]+)/)?agent/trajectory(?:\.cont-(\d{1,6}))?\.json", re.DOTALL
)
# After a resume, Harbor counts these agents' whole session again, and those only the new step.
_RUNNING_TOTALS = {"claude-code", "codex", "gemini-cli", "qwen-coder"}
_STEP_TOTALS = {"mcode", "mimo", "opencode"}
_LOSSES = {
    "retries": "Harbor deleted an earlier attempt at the trial",
    "job_retried": "Harbor may have deleted earlier attempts in the job",
    "job_interrupted": "the job has an unfinished trial whose spend is not recorded",
}
_NOTED_WRITES = re.compile(r"(?i)cache_?(?:write|creation)(?!.*(?:cost|usd))")
_NOTED_SEARCHES = re.compile(r"(?i)web_?search|search_?(?:requests|queries)")
_NOTED_MEDIA = re.compile(r"(?i)(?:audio|image|video)\w*tokens")
_BRIDGE_READS = ("cachedReadTokens", "cache_read_input_tokens", "cachedTokens", "cached_tokens")
_BRIDGE_COUNTS = {
    "given": ("inputTokens", "input_tokens"),
    "output": ("outputTokens", "output_tokens"),
    "cached_input_tokens": _BRIDGE_READS,
    "cache_write_tokens": ("cachedWriteTokens", "cache_creation_input_tokens"),
    "total_tokens": ("totalTokens", "total_tokens"),
}
_NO_RESULT = AgentResult()
_NO_COUNTS = Counts()


class _Metrics(Part, extra="allow"):
    prompt_tokens: TokenCount | None = None
    completion_tokens: TokenCount | None = None
    cached_tokens: TokenCount | None = None
    cost_usd: Dollars | None = None
    extra: Json | None = None


class _FinalMetrics(Counts):
    n_input_tokens: TokenCount | None = Field(None, alias="total_prompt_tokens")
    n_cache_tokens: TokenCount | None = Field(None, alias="total_cached_tokens")
    n_output_tokens: TokenCount | None = Field(None, alias="total_completion_tokens")
    cost_usd: Dollars | None = Field(None, alias="total_cost_usd")
    extra: Json | None = None


class _Named(Part):
    model_name: Label | None = None


class _Step(_Named):
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None


class _Trajectory(Part):
    agent: _Named | None = None
    steps: list[_Step] = []
    final_metrics: _FinalMetrics | None = None
    subagent_trajectories: list["_Trajectory"] | None = None

    def calls(self) -> Iterator[tuple[str | None, _Metrics]]:
        usual = self.agent.model_name if self.agent else None
        for step in self.steps:
            if step.metrics and not step.is_copied_context:
                yield step.model_name or usual, step.metrics
        for subagent in self.subagent_trajectories or ():
            yield from subagent.calls()


@dataclass
class _Logged:
    """What a trajectory and its continuations say was used."""

    totals: Counts = field(default_factory=lambda: _NO_COUNTS)
    cache_writes: int | None = None
    by_model: list[ModelUsage] = field(default_factory=list)  # the sums of its calls
    unknown: set[str] = field(default_factory=set)
    tiers: set[str | None] = field(default_factory=set)
    regions: set[str | None] = field(default_factory=set)
    cost_source: object = None


_NOT_LOGGED = _Logged()


def _unknown_counts(stated: Mapping[str, object] | None) -> list[str]:
    """Return the names of the numbers among these fields that we can't account for."""
    names = unknown_fields(_numbers(stated), _PRICED) if stated else ()
    return [name for name in names if not _FREE.fullmatch(name)]


def _numbers(stated: Mapping[str, object]) -> Json:
    return {
        name: _numbers(value) if isinstance(value, dict) else value
        for name, value in stated.items()
        if type(value) in (dict, int, Decimal)
    }


def _call(metrics: _Metrics, logged: _Logged) -> tuple[Tokens, int]:
    """Return a call's tokens and searches, and note in `logged` what else bears on its price."""
    extra = metrics.extra or {}
    written, hour, searches = (
        count_of(first_at(extra, paths), "tokens")
        for paths in (_WRITES, [_HOUR_WRITES], [_SEARCHES])
    )
    logged.unknown.update(_unknown_counts(extra), _unknown_counts(metrics.model_extra))
    # The API's own list of the turns within a call. Only ordinary ones are in the call's counts.
    turns = extra.get("iterations")
    if isinstance(turns, list) and any(first_at(turn, ["type"]) != "message" for turn in turns):
        logged.unknown.add("iterations")
    if extra.get("speed") or extra.get("service_tier"):
        logged.tiers.add(price_tier(extra.get("speed"), extra.get("service_tier")))
    logged.regions.add(region_of(extra.get("inference_geo")))
    given, output = metrics.prompt_tokens or 0, metrics.completion_tokens or 0
    tokens = Tokens(given, metrics.cached_tokens, written, hour, output, None, given + output)
    return tokens, searches or 0


def _logged_usage(files: Sequence[SourceFile]) -> _Logged:
    """Return the usage in these files. Some agents write another format under the same name."""
    logged, tokens, searches = _Logged(), dict[str | None, Tokens](), Counter[str | None]()
    for file in files:
        log = file.json()
        if not isinstance(log, dict) or not str(log.get("schema_version")).startswith("ATIF"):
            continue
        trajectory = _Trajectory.model_validate(log)
        if final := trajectory.final_metrics:  # a continuation's totals hold the earlier parts
            extra = final.extra or {}
            logged.totals, logged.cost_source = final, extra.get("cost_source")
            logged.cache_writes = count_of(first_at(extra, _WRITES), "tokens")
            logged.unknown.update(_unknown_counts(extra), _unknown_counts(final.model_extra))
        for model, metrics in trajectory.calls():
            if metrics.prompt_tokens or metrics.completion_tokens:
                used, count = _call(metrics, logged)
                tokens[model] = tokens.get(model, Tokens()) + used
                searches[model] += count
    logged.by_model = [
        ModelUsage(used, model, extras={"web_searches": searches[model]})
        for model, used in tokens.items()
    ]
    return logged


def trajectories(unit: Unit, step_name: str | None) -> list[SourceFile]:
    """Return a step's trajectory, then its continuations. A trial of one step gives no name."""
    found = ((file, TRAJECTORY.fullmatch(file.relative)) for file in unit.others)
    parts = {int(match[3] or 0): file for file, match in found if match and match[2] == step_name}
    return [parts[number] for number in sorted(parts)]


@dataclass
class _Spend:
    """What one step used, or several. A figure that isn't whole is a lower bound."""

    parts: list[ModelUsage] = field(default_factory=list)
    cost: Decimal | None = None
    whole_tokens: bool = False
    whole_cost: bool = False
    unknown: set[str] = field(default_factory=set)  # bears on the price of the tokens


def _sum(parts: Sequence[ModelUsage]) -> Tokens:
    return sum((part.tokens for part in parts[1:]), parts[0].tokens) if parts else Tokens()


def _size(parts: Sequence[ModelUsage]) -> int:
    return sum(part.tokens.total_tokens or 0 for part in parts)


def _extras(parts: Sequence[ModelUsage]) -> Counter[Extra]:
    return sum((Counter(part.extras) for part in parts), Counter[Extra]())


def _tokens(counts: Counts) -> Tokens:
    """Return the counts, with a total only if both sides are known. Adapters write 0 for none."""
    given, output = counts.n_input_tokens, counts.n_output_tokens
    if not given and not output:
        return Tokens()
    total = None if given is None or output is None else given + output
    return Tokens(given, counts.n_cache_tokens, output_tokens=output, total_tokens=total)


def _bridged(usage: Json, warnings: list[str]) -> _Spend:
    """Return what the agent told a simulated user's bridge, which may be of its last turn alone."""
    warnings.append("with a simulated user, Harbor keeps only the agent's last report of usage")
    try:
        counts = {key: count_of(first_at(usage, n), "tokens") for key, n in _BRIDGE_COUNTS.items()}
        return _Spend([ModelUsage(logged_tokens(**counts))])
    except UsageError:
        return _Spend()


def _is_requested(model: str, requested: str | None) -> bool:
    """Return whether a name is the requested model's. A dated one may have rates of its own."""
    if family(model) != family(requested):
        return False
    names = {name.rpartition("/")[2] for name in (model, requested or "")}
    return len(names) == 1 or len(set(filter(None, map(canonical_model, names)))) < 2


def _noted_usage(result: AgentResult, parts: Sequence[ModelUsage]) -> set[str]:
    """Return the names of the counts in the agent's `metadata` that these parts don't price."""
    if not (notes := result.metadata and result.metadata.model_extra):
        return set()
    # Its lists are transcripts.
    noted = counts_in({k: v for k, v in notes.items() if not isinstance(v, list)}, "metadata")
    return {
        path
        for path, _ in noted
        if _NOTED_MEDIA.search(path)
        or (_NOTED_WRITES.search(path) and not _sum(parts).cache_write_tokens)
        or (_NOTED_SEARCHES.search(path) and not _extras(parts)["web_searches"])
    }


def _split(total: Tokens, stated: list[ModelUsage], logged: _Logged, model: str | None) -> _Spend:
    """Return the tokens by model. Calls are preferred, since only they show cache writes."""
    if not (parts := max(logged.by_model, stated, key=_size)):
        if logged.cache_writes is not None:
            total = replace(total, cache_write_tokens=logged.cache_writes)
        return _Spend([ModelUsage(total)])
    summed = _sum(parts)
    rest = total.beyond(summed)
    if any(part.model and not _is_requested(part.model, model) for part in parts):
        if not (unplaced := (rest.input_tokens or 0) + (rest.output_tokens or 0)):
            return _Spend(parts)
        # We can't tell whose the rest is, so it is counted and not priced.
        unpriced = ModelUsage(Tokens(total_tokens=unplaced))
        return _Spend([*parts, unpriced], unknown={"tokens_without_model"})
    tokens = summed + rest + Tokens(cache_write_tokens=logged.cache_writes).beyond(summed)
    sides = (tokens.input_tokens or 0) + (tokens.output_tokens or 0)
    return _Spend([ModelUsage(replace(tokens, total_tokens=sides), extras=_extras(parts))])


def _merged(parts: Sequence[ModelUsage]) -> list[ModelUsage]:
    """Return one part for each model, and apart from them the tokens that have no price."""
    groups: dict[tuple[str | None, bool], list[ModelUsage]] = {}
    for part in parts:
        if part.tokens.reported():
            groups.setdefault((part.model, part.tokens.input_tokens is None), []).append(part)
    return [
        ModelUsage(_sum(group), model, extras=_extras(group))
        for (model, _), group in groups.items()
    ]


def _step_spend(trial: Trial, step: TrialStep, logged: _Logged, warnings: list[str]) -> _Spend:
    """Return a step's usage and cost, from its result or else its trajectory."""
    result = step.agent_result or _NO_RESULT
    bridged = result.metadata and result.metadata.acp_target_usage
    if trial.config.user_agent or bridged:
        result = _NO_RESULT  # the rest of it is the simulated user's
        if bridged and not _tokens(logged.totals).total_tokens:
            return _bridged(bridged, warnings)
    total, in_log, whole = _tokens(result), _tokens(logged.totals), True
    if in_log.total_tokens and not total.total_tokens:
        total = in_log
    elif in_log.total_tokens and in_log.total_tokens != total.total_tokens:
        warnings.append("the trajectory's token counts differ from the trial's")
        whole = in_log.total_tokens < (total.total_tokens or 0)
    models = result.model_usage or {}
    stated = [ModelUsage(t, name) for name, c in models.items() if (t := _tokens(c)).total_tokens]
    cached = total.cached_input_tokens or 0
    if total.total_tokens and cached > (total.input_tokens or 0):
        # Such an adapter leaves cache writes out too, so the mended sum is a lower bound.
        warnings.append("the input count leaves out cached tokens")
        given = (total.input_tokens or 0) + cached
        total = replace(total, input_tokens=given, total_tokens=total.total_tokens + cached)
        spend, whole = _Spend([ModelUsage(total)]), False
    else:
        spend = _split(total, stated, logged, trial.model_name)
    size = _size(spend.parts)
    # Without totals, nothing shows that the calls are all there.
    spend.whole_tokens = whole and bool(total.total_tokens or stated)
    spend.unknown |= logged.unknown | _noted_usage(result, spend.parts)

    spend.cost = result.cost_usd or logged.totals.cost_usd  # 0 stands for a model without a price
    spend.whole_cost = bool(spend.cost) and size <= (total.total_tokens or size)
    costs = [models[part.model].cost_usd for part in stated if part.model]
    if costs and not spend.whole_cost and (by_model := exact_sum(filter(None, costs))):
        spend.cost = max(by_model, spend.cost or by_model)
        spend.whole_cost = all(costs) and _size(stated) == size
    new = {name for c in (result, *models.values()) for name in _unknown_counts(c.model_extra)}
    if new:  # Harbor's own figure may leave it out as well
        warnings.append(f"the trial has usage that we don't know: {', '.join(sorted(new))}")
        spend.unknown |= new
        spend.whole_cost = False
    return spend


def _added(steps: Sequence[_Spend]) -> _Spend:
    return _Spend(
        _merged([part for step in steps for part in step.parts]),
        exact_sum(step.cost for step in steps if step.cost),
        all(step.whole_tokens for step in steps),
        all(step.whole_cost for step in steps),
        {name for step in steps for name in step.unknown},
    )


def _resumed(agent: str, steps: Sequence[_Spend], last: _Logged, warnings: list[str]) -> _Spend:
    """Return the largest step, which is the total or, if we can't be sure of that, a bound."""
    sizes, costs = [_size(step.parts) for step in steps], [step.cost or 0 for step in steps]
    running = agent in _RUNNING_TOTALS and sizes[-1] == max(sizes)
    if not running:
        warnings.append("resumed steps may or may not repeat the usage of earlier ones")
    # Claude Code states its own cost, and whether that covers earlier steps depends on its version.
    from_tokens = agent != "claude-code" or last.cost_source == "litellm_estimate"
    return replace(
        max(reversed(steps), key=lambda step: _size(step.parts)),
        cost=Decimal(max(costs)),
        whole_tokens=running and steps[-1].whole_tokens,
        whole_cost=running and from_tokens and steps[-1].whole_cost and costs[-1] == max(costs),
    )


def _logged(unit: Unit, step: TrialStep, warnings: list[str]) -> _Logged:
    try:
        return _logged_usage(trajectories(unit, step.step_name))
    except (InputError, UsageError, ValidationError):
        warnings.append("the trajectory can't be read")
        return _Logged()


def _hosted(part: ModelUsage, trial: Trial, system: System) -> ModelUsage:
    """Return the part as the price list names it. Other models are on the main one's host."""
    requested, provider = trial.model_name or "", system.provider
    if not part.model or _is_requested(part.model, requested):
        return replace(part, model=None)
    name = part.model.removeprefix(requested.partition("/")[0] + "/")
    if "/" in name and requested.count("/") < 2:
        provider, name = provider_and_model(name, system.endpoint)
    return replace(part, model=plain_name(name), provider=provider)


def _lacks_cache_writes(part: ModelUsage, model: str | None) -> bool:
    """Return whether Claude read its cache and no count shows the dearer writes before that."""
    tokens, is_claude = part.tokens, "claude" in (part.model or model or "")
    return is_claude and bool(tokens.cached_input_tokens) and tokens.cache_write_tokens is None


def set_consumption(run: Run, unit: Unit, trial: Trial, system: System) -> list[str]:
    """Give the run its usage and cost, and return warnings on what limits them."""
    agent, warnings = trial.config.agent, list[str]()
    logs = [_logged(unit, step, warnings) if unit.others else _NOT_LOGGED for step in trial.steps]
    steps = [_step_spend(trial, *pair, warnings) for pair in zip(trial.steps, logs, strict=True)]
    counts_session = trial.agent_info.name not in _STEP_TOTALS
    if not steps[1:]:
        spend = steps[0]
    elif agent.resume_trajectory and counts_session:
        spend = _resumed(trial.agent_info.name, steps, logs[-1], warnings)
    else:
        spend = _added(steps)
    if losses := [text for fact, text in _LOSSES.items() if fact in unit.facts]:
        warnings += losses
        spend.whole_tokens = spend.whole_cost = False

    tiers = {tier for log in logs for tier in log.tiers} or {system.tier}
    regions = {region for log in logs for region in log.regions}
    regions = regions if any(regions) else {system.region}
    for column, values in (("price_tier", tiers), ("region", regions)):
        if len(values) == 1:
            setattr(run, column, values.pop())
        else:
            spend.unknown.add(column)
    parts = [_hosted(part, trial, system) if part.model else part for part in spend.parts]
    if any(_lacks_cache_writes(part, system.model) for part in parts):
        spend.unknown.add("cache_write_tokens")
    set_tokens(run, _sum(parts))
    if parts[1:] or any(part.model or part.extras for part in parts):
        columns = usage_columns(parts)
        run.extras, run.usage_by_model = columns.extras, columns.usage_by_model
    run.unknown_usage = unknown_text(spend.unknown)

    # A session in the agent's own format brings along the usage of its earlier turns.
    too_high = counts_session and (agent.load_trajectory or "").endswith(".jsonl")
    if too_high:
        warnings.append("the figures may include the usage of a loaded session")
    if run.total_tokens:
        run.token_coverage = _coverage(spend.whole_tokens, too_high)
    if spend.cost:
        set_estimate(run, spend.cost)
        run.cost_coverage = _coverage(spend.whole_cost, too_high)
    return list(dict.fromkeys(warnings))


def _coverage(whole: bool, too_high: bool) -> Coverage:
    return "unknown" if too_high else "complete" if whole else "partial"
