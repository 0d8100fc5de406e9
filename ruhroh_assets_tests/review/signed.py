"""Real keys, a study that lacks only a signature, and ways to tamper with its bundle."""

import json
import subprocess

from ruhroh_assets.core.canonical import document_bytes, json_sha256, sha256
from ruhroh_assets.decision.bundle import MANIFEST
from ruhroh_assets.decision.signature import NAMESPACE
from ruhroh_assets.io import ssh_keygen
from ruhroh_assets.review.signing import Proposal
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.decision.samples import SEPTEMBER, full_study
from ruhroh_assets_tests.studies import compute


def new_key(folder, name):
    """The private key's path. `<name>.signers` allows it."""
    key = folder / name
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    public = key.with_suffix(".pub").read_text()
    key.with_suffix(".signers").write_text(f"{name}@example.com {public}")
    return key


def run(study, window="july", now=SEPTEMBER):
    return compute(study, window, now)


def propose(study, state, action="continue", now=SEPTEMBER):
    return Proposal.of(Sources(Study.open(study), now), state, action, "It pays.")


def sign(study, state, key, action="continue", now=SEPTEMBER):
    """The steps of `sign` without Dagster. Returns the window's state afterwards."""
    proposal = propose(study, state, action, now)
    proposal.record(ssh_keygen.sign(proposal.content, key, NAMESPACE))
    return run(study, state.window.id, now)


def ready_study(folder):
    return full_study(folder / "study")


def bundle_of(state):
    stored = state.current["public_bundle"]
    paths = (path for path in stored.hashes if path.startswith("public/"))
    return {path.removeprefix("public/"): stored.files[path] for path in paths}


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def sealed(listing):
    """A manifest with the hash of its other fields, whatever they say."""
    rest = {key: value for key, value in listing.items() if key != "manifestSha256"}
    return rest | {"manifestSha256": json_sha256(rest)}


def rehashed(files, name, content):
    """The bundle with one file replaced, and every hash that depends on it put right."""
    old, new = sha256(files[name]).encode(), sha256(content).encode()
    files = files | {name: content}
    for other in files.keys() - {name, "signed-statement.json"}:
        if old in files[other] and old != new:
            files = rehashed(files, other, files[other].replace(old, new))
    return files | {MANIFEST: document_bytes(sealed(json.loads(files[MANIFEST])))}


def edited(files, name, path, value):
    """`path` is like `targets.a.runs`."""
    document = at = json.loads(files[name])
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in parents:
        at = at[key]
    at[last] = value
    return rehashed(files, name, document_bytes(document))
