"""The bundle as an asset. Dagster runs on past a failed check, so it reads the verdicts itself."""

from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.decision.bundle import MANIFEST, holds_host_path, manifest
from ruhroh_assets.pipeline import benchmark_claim, decision_packet
from ruhroh_assets.pipeline.step import Inputs, Step
from ruhroh_assets.study.product import Figures, Panel, Product

FOLDER = "public"
FILE = f"{FOLDER}/{MANIFEST}"
_LISTED_BLOCKERS = 10


def _withheld(reason: str) -> Product:
    return Product(Panel(f"Withheld: {reason}"), withheld=True)


def _panel(document: Json) -> Panel:
    files, blockers = document["files"], document["blockers"]
    rows = [[file["path"], file["sha256"]] for file in files]
    note = f"Named by hash, but kept back: {counted(len(document['notIncluded']), 'artifact')}."
    tables = [Figures("Files", ["File", "SHA-256"], rows, note)]
    headline = f"{counted(len(files), 'file')} and a manifest. The claim is "
    if document["publishable"]:
        headline += "publishable."
    else:
        headline += f"not publishable: it has {counted(len(blockers), 'blocker')}."
        more = "The manifest lists them all." if len(blockers) > _LISTED_BLOCKERS else None
        shown = [[blocker] for blocker in blockers[:_LISTED_BLOCKERS]]
        tables.append(Figures("Why it is not publishable", ["Blocker"], shown, more))
    return Panel(headline, tables, len(files), {"blockers": len(blockers)})


def compute(inputs: Inputs) -> Product:
    upstream = inputs.upstream
    errors = [
        f"{verdict.name} of {name}"
        for name in sorted(upstream)
        for verdict in upstream[name].verdicts
        if verdict.is_error
    ]
    if errors:
        return _withheld(f"{listed(errors)} failed. That check says how to put it right.")
    if not upstream["decision_packet"].has(decision_packet.FILE):
        return _withheld("this window has no runs, so there is no claim to publish.")

    homes = {path: stored for stored in upstream.values() for path in stored.entry.files}
    document = manifest(
        inputs.window.id,
        upstream["decision_packet"].json(decision_packet.FILE)["createdAt"],
        upstream["benchmark_claim"].json(benchmark_claim.FILE),
        {path: stored.entry.files[path] for path, stored in homes.items()},
    )
    contents = {
        file["path"]: homes[file["path"]].content(file["path"]) for file in document["files"]
    }
    if leaks := [path for path, content in contents.items() if holds_host_path(content)]:
        return _withheld(
            f"{listed(leaks)} would show a path on someone's machine. "
            "Rename the target, model or scenario that is named by a path."
        )
    files = {f"{FOLDER}/{path}": content for path, content in contents.items()}
    return Product(
        _panel(document),
        files | {FILE: document_bytes(document)},
        summary={"artifacts": {"public_bundle": FOLDER}},
    )


STEP = Step(
    name="public_bundle",
    title="Public bundle",
    group="decision",
    description="The artifacts that may leave the study, with a manifest that hashes each and says "
    "whether the claim is publishable. Bills, logs of human work and the decision's terms stay "
    "behind. It is withheld while any check fails with an error.",
    compute=compute,
    reads=(*decision_packet.STEP.reads, "decision_packet"),
    may_withhold=True,
)
