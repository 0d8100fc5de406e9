"""A bundle is someone else's folder. Only plain files of a bounded size, inside it, are read."""

import stat
from collections.abc import Iterator
from pathlib import Path

from ruhroh_assets.core.canonical import document_bytes
from ruhroh_assets.core.contract import Json, RepeatedKey
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.json_text import JsonPastLimit, load_json
from ruhroh_assets.core.limits import BUNDLE_BYTES, BUNDLE_FILE_BYTES, too_large
from ruhroh_assets.decision.bundle import MANIFEST

FRESH_COPY = "Ask its sender for a fresh copy."
_SMALLER = "It was not read. Ask its sender for the bundle of a shorter window."


def fault(file: str, problem: str, remedy: str = FRESH_COPY) -> Fault:
    return Fault(file, None, problem, remedy)


def _refusals(path: Path) -> Iterator[Fault]:
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        yield fault(
            path.name, "is a link, which could lead out of the bundle, and was not followed"
        )
    elif not stat.S_ISREG(status.st_mode):
        yield fault(path.name, "is not a plain file, and a bundle holds nothing else")
    elif status.st_size > BUNDLE_FILE_BYTES:
        yield from too_large(path.name, BUNDLE_FILE_BYTES, remedy=_SMALLER).faults


def read_folder(folder: Path) -> dict[str, bytes]:
    """Every file, by name. Nothing is opened by a name that the bundle's own text supplies."""
    try:
        paths = sorted(folder.iterdir())
        if folder / MANIFEST not in paths:
            remedy = "Name a bundle, such as STUDY/evidence/WINDOW/public, or get a fresh copy."
            raise InputError(fault(str(folder), f"has no {MANIFEST}", remedy))
        if refused := [refusal for path in paths for refusal in _refusals(path)]:
            raise InputError(*refused)
        if sum(path.lstat().st_size for path in paths) > BUNDLE_BYTES:
            raise too_large(str(folder), BUNDLE_BYTES, remedy=_SMALLER)
        return {path.name: path.read_bytes() for path in paths}
    except OSError as error:
        remedy = "Name the bundle's folder, unpacked, and check that you may read it."
        problem = f"can't be opened ({error.strerror})"
        raise InputError(fault(str(error.filename or folder), problem, remedy)) from None


def objects_in(value: object) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item)


def parse(name: str, content: bytes) -> Json:
    try:
        document = load_json(content.decode(), distinct_keys=True)
        if isinstance(document, dict):
            document_bytes(document)  # refuses NaN and infinity, which Python reads
            return document
        problem = "is not a JSON object"
    except (RepeatedKey, JsonPastLimit) as error:
        problem = str(error)
    except ValueError:
        problem = "is not valid JSON"
    raise InputError(fault(name, problem))
