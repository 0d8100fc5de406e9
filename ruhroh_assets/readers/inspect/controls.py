"""How a log's samples were produced and judged, apart from the model."""

from typing import Any

from ruhroh_assets.core.canonical import canonical_json
from ruhroh_assets.core.contract import compact
from ruhroh_assets.readers.eval_logs import fingerprint, plain_name
from ruhroh_assets.readers.inspect.log import Header
from ruhroh_assets.readers.inspect.scores import scorer_name

_LIMITS = ("message", "token", "turn", "time", "working", "cost")
# These say how fast calls are sent, and not what is asked.
_TRANSPORT = ("max_connections", "adaptive_connections", "max_retries", "timeout")


def _grader(header: Header, options: Any) -> str | None:
    role = header.eval.model_roles.get("grader")
    names = (part.get("model") for part in (options, role) if isinstance(part, dict))
    return next((plain_name(name) for name in names if isinstance(name, str)), None)


def controls_of(header: Header, scorer: str | None, key: str | None) -> str:
    spec, plan = header.eval, header.plan
    version = str(spec.task_version)
    if spec.revision:
        version += f"+{spec.revision.commit}{'-dirty' if spec.revision.dirty else ''}"
    release = spec.packages.get("inspect_ai")
    release = plain_name(str(release)) if release else None
    options = next((item.options for item in spec.scorers or () if item.name == scorer), None)
    steps = [(step.get("solver"), step.get("params")) for step in plan.steps]
    limits = [spec.config.get(f"{name}_limit") for name in _LIMITS]
    generation = compact(spec.model_generate_config | plan.config)
    generation = {name: value for name, value in generation.items() if name not in _TRANSPORT}
    sandbox = spec.sandbox.get("type") if isinstance(spec.sandbox, dict) else spec.sandbox
    model = plain_name(spec.model)
    controls = {
        "scenarioVersions": plain_name(version),
        "adapterVersions": release,
        "harnesses": f"inspect@{release}" if release else "inspect",
        "agentModels": model,
        "providerPaths": model.partition("/")[0] if "/" in model else None,
        "agentPromptVersions": f"sha256:{fingerprint(steps, spec.task_args or None)}",
        "judgeIdentities": scorer and ".".join(filter(None, [scorer_name(scorer), key])),
        "evaluatorModels": _grader(header, options),
        "evaluatorPromptVersions": scorer and f"sha256:{fingerprint(scorer, options or None)}",
        "environmentFingerprints": f"sha256:{fingerprint(sandbox)}" if sandbox else None,
        "effectiveBudgetHashes": fingerprint(limits) if any(limits) else None,
        "effectiveCapabilitiesHashes": fingerprint(generation),
    }
    return canonical_json(compact(controls)).decode()
