"""For each detector: what it needs, how to record that, and what else could explain it."""

from typing import NamedTuple

from ruhroh_assets.analysis.findings.contracts import DetectorId


class Advice(NamedTuple):
    title: str
    needs: str
    record: str
    confounder: str


_EACH_CALL = (
    "Keep Harbor's ATIF trajectories or Inspect's events, write one Ruhroh span for each call, "
    "or list traces or response logs under `calls:` with a `run_key`."
)
_SIZES_ONLY = "Prompts are never compared, only their sizes."
ADVICE: dict[DetectorId, Advice] = {
    "context_amplification": Advice(
        "Context amplification",
        "the input tokens and time of each single call",
        _EACH_CALL,
        f"{_SIZES_ONLY} The agent may need its history.",
    ),
    "retry_loop_amplification": Advice(
        "Retry loops",
        "the status, input tokens and time of each single call",
        _EACH_CALL,
        "Waiting for a slow command looks like a loop, and a retry may answer a passing fault.",
    ),
    "unnecessary_reasoning": Advice(
        "Unnecessary reasoning",
        "reasoning tokens",
        "Record the provider's count on each call, or as `reasoning_tokens` in a run table.",
        "Harder tasks may need the higher effort.",
    ),
    "cache_misuse": Advice(
        "Cache misuse",
        "the input tokens, cached tokens and time of each single call",
        f"{_EACH_CALL} Record cached tokens also when they are 0.",
        f"{_SIZES_ONLY} The host may have no cache, or a recorder may write 0 for no count.",
    ),
    "rework": Advice(
        "Rework",
        "the changes that the agent made to files",
        "Keep trajectories with their tool calls, or give Ruhroh spans the event types "
        "`change.applied`, `change.reverted` and `change.replaced`.",
        "Replacing a draft can be the cheapest way to a right answer.",
    ),
    "unpinned_model_alias": Advice(
        "Unpinned model alias",
        "the version of the model that answered",
        "Log each response's dated `model` or its `system_fingerprint`, or set "
        "`inference.modelVersion` on Ruhroh spans.",
        "The agent may ask for several versions on purpose, and a `system_fingerprint` also "
        "changes with the provider's servers.",
    ),
}
