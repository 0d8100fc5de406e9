"""The bundle as an asset. Dagster runs on past a failed check, so it reads the verdicts itself."""

import json

from ruhroh_assets.core.contract import Json
from ruhroh_assets.core.words import counted, listed
from ruhroh_assets.decision.bundle import MANIFEST, bundle, showing_host_paths, signed_bundle
from ruhroh_assets.decision.statement import SIGNATURE, STATEMENT
from ruhroh_assets.pipeline import decision_packet
from ruhroh_assets.pipeline.signatures import SIGNATURES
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
    tables = [Figures("Files", ["File", "SHA-256"], rows, note, FILE)]
    signed = "signed" if any(file["path"] == SIGNATURE for file in files) else "not signed"
    headline = f"{counted(len(files), 'file')} and a manifest, {signed}. The claim is "
    if document["publishable"]:
        headline += "publishable."
    else:
        headline += f"not publishable: it has {counted(len(blockers), 'blocker')}."
        more = "The manifest lists them all." if len(blockers) > _LISTED_BLOCKERS else None
        shown = [[blocker] for blocker in blockers[:_LISTED_BLOCKERS]]
        tables.append(Figures("Why it is not publishable", ["Blocker"], shown, more, FILE))
    return Panel(headline, tables, len(files), {"blockers": len(blockers)})


def _contents(inputs: Inputs) -> dict[str, bytes]:
    """The packet's asset has the signature only while that holds."""
    homes = {path: stored for stored in inputs.upstream.values() for path in stored.entry.files}
    if SIGNATURE in homes and (signed := inputs.read(SIGNATURES).signed):
        return signed_bundle(signed.files[STATEMENT], signed.files[SIGNATURE], signed.frozen)
    hashes = {path: stored.entry.files[path] for path, stored in homes.items()}
    return bundle(inputs.window.id, hashes, lambda path: homes[path].content(path))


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

    contents = _contents(inputs)
    if leaks := showing_host_paths(contents):
        return _withheld(
            f"{listed(leaks)} would show a path on someone's machine. "
            "Rename the target, model or scenario that is named by a path."
        )
    return Product(
        _panel(json.loads(contents[MANIFEST])),
        {f"{FOLDER}/{path}": content for path, content in contents.items()},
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
    feeds=(SIGNATURES,),
    may_withhold=True,
)
