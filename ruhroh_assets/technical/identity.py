"""What was run: as recorded, as declared, and whether each target is one system.

Conflicting identity is a fault, and unknown identity is a caveat. Every value in a run's `identity`
counts, the `settings` from `readers.systems` included.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from ruhroh_assets.core.canonical import canonical_json, collated
from ruhroh_assets.core.contract import Settings, Text, compact
from ruhroh_assets.core.faults import Verdict
from ruhroh_assets.core.tables import with_column
from ruhroh_assets.core.words import counted, listed

Parts = dict[str, str]  # the name that each of a target's systems gets when it is split
_SETTING = "settings."
UNKNOWN = "unknown"
# As a value: the first of a key's lists is recorded, and stands for the rest.
AS_RECORDED = "recorded"
# The cohort lists that each key fills. Together they are all of `RunControls`.
FILLS: dict[str, tuple[str, ...]] = {
    "benchmark": ("scenarioVersions",),
    "stream": ("benchmarkStreams",),
    "harness": ("harnesses", "adapterVersions", "effectiveCapabilitiesHashes"),
    "provider": ("providerPaths",),
    "model": ("agentModels", "agentCanonicalModels"),
    "prompt": ("agentPromptVersions",),
    "evaluator": (
        "evaluatorModels",
        "evaluatorPromptVersions",
        "evaluatorInputSignatures",
        "judgeIdentities",
    ),
    "environment": ("environmentFingerprints",),
    "budget": ("effectiveBudgetHashes",),
}
Stream = Literal[
    "harness-controlled", "model-controlled", "native-stack", "recommended-stack", "custom"
]


# The next two are JSON text in the run table: most formats have few of these facts, and runs that
# share them share the text.
class RunControls(TypedDict, total=False):
    """One value for each cohort list of a claim, spelled as there. A missing key is `unknown`."""

    scenarioVersions: str
    adapterVersions: str
    agentModels: str
    agentCanonicalModels: str
    agentPromptVersions: str
    benchmarkStreams: str
    harnesses: str
    providerPaths: str
    evaluatorModels: str
    evaluatorPromptVersions: str
    evaluatorInputSignatures: str
    judgeIdentities: str
    environmentFingerprints: str
    effectiveBudgetHashes: str
    effectiveCapabilitiesHashes: str


class RunAudit(TypedDict, total=False):
    """Remarks on one run, in our own words. A missing key is nothing to remark."""

    failureBucket: str
    sampleIndex: int
    sampleCount: int
    weightAliasOnly: bool  # the run has `planWeight` and no `weight`
    evalWarnings: list[str]
    artifactWarnings: list[str]
    review: Literal["required", "recommended"]


class Declaration(Settings):
    """What a study says of its runs where their format is silent: each a name or a version."""

    benchmark: Text | None = None
    stream: Stream | None = None
    harness: Text | None = None
    provider: Text | None = None
    model: Text | None = None
    prompt: Text | None = None
    evaluator: Text | None = None
    environment: Text | None = None
    budget: Text | None = None


class Declared(Declaration):
    """The `declare:` block. Keys at the top apply to each target that lacks its own."""

    targets: dict[str, Declaration] = {}

    def controls_of(self, target: str, recorded: Mapping[str, str]) -> dict[str, str]:
        """Return what the study adds to the `RunControls` that a run of the target recorded."""
        declaration = self.targets.get(target, self)
        added: dict[str, str] = {}
        for key, names in FILLS.items():
            value = getattr(declaration, key) or getattr(self, key)
            if value and value.lower() == AS_RECORDED:
                value = recorded.get(names[0])
            if value:
                added |= {name: value for name in names if recorded.get(name, UNKNOWN) == UNKNOWN}
        return added


@dataclass(frozen=True)
class Variant:
    """One of the identities that a target's runs have."""

    identity: dict[str, Any]
    runs: int
    example: str  # a file that has it


def conflicting_targets(runs: pa.Table) -> dict[str, list[Variant]]:
    """Return the targets whose runs disagree on what was run, with the commonest variant first."""
    keys = ["target", "identity", "connector"]
    groups = runs.group_by(keys).aggregate([("file", "count"), ("file", "min")])
    order = [("file_count", "descending"), *((key, "ascending") for key in keys)]
    variants: dict[str, list[Variant]] = defaultdict(list)
    for row in groups.sort_by(order).to_pylist():
        if identity := _identity_of(row):
            variants[row["target"]].append(Variant(identity, row["file_count"], row["file_min"]))
    # Nulls aren't counted: an unknown identity or connector contradicts nothing.
    distinct = groups.group_by("target").aggregate([(key, "count_distinct") for key in keys[1:]])
    mixed = (pc.field("identity_count_distinct") > 1) | (pc.field("connector_count_distinct") > 1)
    names = distinct.filter(mixed)["target"].to_pylist()
    return {name: variants[name] for name in sorted(names, key=collated)}


def _values_by(runs: pa.Table, *columns: str) -> dict[str, list[set[str]]]:
    """Return, for each key of `system`, the values that each group of the runs has for it."""
    values: dict[str, dict[tuple[str, ...], set[str]]] = defaultdict(lambda: defaultdict(set))
    for row in runs.group_by([*columns, "system"]).aggregate([]).to_pylist():
        for key, value in json.loads(row["system"]).items():
            values[key][tuple(row[name] for name in columns)].add(value.casefold())
    return {key: list(groups.values()) for key, groups in values.items()}


def _differing_keys(runs: pa.Table) -> set[str]:
    """Return the keys of `system` by which one target's runs are of several systems.

    A router may give each task to another model. So it takes one task with two values, or two
    files with none in common.
    """
    by_task, by_file = _values_by(runs, "scenario", "task"), _values_by(runs, "file")
    return {key for key, tasks in by_task.items() if any(len(seen) > 1 for seen in tasks)} | {
        key
        for key, files in by_file.items()
        if any(a.isdisjoint(b) for a, b in itertools.combinations(set(map(frozenset, files)), 2))
    }


def _identity_in(system: str, keys: set[str]) -> str | None:
    settings = {key: value for key, value in json.loads(system).items() if key in keys}
    return canonical_json({"settings": settings}).decode() if settings else None


def with_identities_across_files(runs: pa.Table) -> pa.Table:
    """Return the runs, with identities for each target that its tables show as several systems.

    A table's reader sees one file, so only here can two of them be compared.
    """
    stated = runs.select(["target", "scenario", "task", "file", "system"]).drop_null()
    distinct = [("file", "count_distinct"), ("system", "count_distinct")]
    counts = stated.group_by("target").aggregate(distinct)
    several = (pc.field("file_count_distinct") > 1) & (pc.field("system_count_distinct") > 1)
    for target in counts.filter(several)["target"].to_pylist():
        target_runs = stated.filter(pc.field("target") == target)
        if keys := _differing_keys(target_runs):
            systems = target_runs["system"].unique()
            texts = pa.array([_identity_in(s, keys) for s in systems.to_pylist()], pa.string())
            found = texts.take(pc.index_in(runs["system"], systems))
            found = pc.if_else(pc.equal(runs["target"], target), found, None)
            runs = with_column(runs, "identity", pc.coalesce(found, runs["identity"]))
    return runs


def leaves_of(value: Any, path: str = "") -> dict[str, str]:
    """Return each value in an identity, by its dotted path."""
    if not isinstance(value, dict):
        return {path: str(value)}
    children = (leaves_of(item, f"{path}.{key}".lstrip(".")) for key, item in value.items())
    return {key: leaf for child in children for key, leaf in child.items()}


def _varying(flat: list[dict[str, str]]) -> dict[str, list[str]]:
    values = {
        key: list(dict.fromkeys(leaves.get(key, "none") for leaves in flat))
        for key in sorted({key for leaves in flat for key in leaves})
    }
    return {key: seen for key, seen in values.items() if seen[1:]}


def _differences(variants: list[Variant]) -> str:
    varying = _varying([leaves_of(variant.identity) for variant in variants])
    return "; ".join(f"{key} is {listed(seen, 3)}" for key, seen in varying.items())


def _identity_of(row: dict[str, Any]) -> dict[str, Any]:
    return dict(json.loads(row["identity"] or "{}")) | compact({"connector": row["connector"]})


def _systems(runs: pa.Table) -> pa.ChunkedArray:
    texts = (runs[column].fill_null("") for column in ("identity", "connector"))
    return pc.binary_join_element_wise(*texts, "\n")


def _distinction(leaves: dict[str, str], varying: dict[str, list[str]]) -> str:
    """Return what sets one system apart. A setting's value says little without its name."""
    values = dict.fromkeys(
        f"{path.removeprefix(_SETTING)}={leaves[path]}"
        if path.startswith(_SETTING)
        else leaves[path]
        for path in varying
        if path in leaves
    )
    by_settings = leaves and varying and all(path.startswith(_SETTING) for path in varying)
    return ", ".join(values) or ("default settings" if by_settings else "unknown")


def parts_of(target: str, runs: pa.Table) -> Parts:
    """Name each system of a target by what sets it apart. Unknown identity is a part too."""
    of_target = runs.filter(pc.field("target") == target).select(["identity", "connector"])
    systems = of_target.group_by(of_target.column_names).aggregate([])
    rows = dict(sorted(zip(_systems(systems).to_pylist(), systems.to_pylist(), strict=True)))
    known = {key: leaves_of(_identity_of(row)) for key, row in rows.items() if row["identity"]}
    flat = known if len(known) > 1 else {k: leaves_of(_identity_of(r)) for k, r in rows.items()}
    varying, taken = _varying(list(flat.values())), set(runs["target"].unique().to_pylist())
    parts = {}
    for key in rows:
        stem = f"{target} ({_distinction(flat.get(key, {}), varying)})"
        names = itertools.chain([stem], (f"{stem} {number}" for number in itertools.count(2)))
        parts[key] = next(name for name in names if name not in taken)
        taken.add(parts[key])
    return parts


def with_parts_named(runs: pa.Table, target: str, parts: Parts) -> pa.Table:
    """Return the runs, with those of a split target named after their part."""
    places = pc.index_in(_systems(runs), pa.array(list(parts)))
    names = pc.take(pa.array(list(parts.values())), places)
    column = pc.if_else(pc.equal(runs["target"], target), names, runs["target"])
    return with_column(runs, "target", column)


def identity_verdict(runs: pa.Table) -> Verdict:
    """Return the result of the check `target_identity`."""
    findings, remedies = [], []
    for target, variants in conflicting_targets(runs).items():
        first, last = variants[0].example, variants[-1].example
        where = f"Compare {first} with {last}." if first != last else f"They are in {first}."
        differences = _differences(variants)
        findings.append(f"{target} mixes {len(variants)} systems: {differences}. {where}")
        remedies.append("Split the target, withdraw it, or take the stray runs out.")
        if all(variant.identity.keys() == {"settings"} for variant in variants):  # from tables
            remedies.append("If one system chooses among them, list the column under `may_vary`.")
    undeclared = runs.select(["file", "target_declared"]).filter(~pc.field("target_declared"))
    if len(undeclared):
        files = listed(undeclared["file"].unique().to_pylist(), 3)
        count = counted(len(undeclared), "run")
        findings.append(f"No benchmark target is named by {count}: {files}.")
        remedies.append("Run them again with a planned target, or take them out.")
    if findings:
        return Verdict.failing("target_identity", findings, remedies)
    return Verdict.passing("target_identity", "No target's runs disagree on what was run.")
