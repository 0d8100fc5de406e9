"""The dispatcher. A conclusion such as `confounded` or `review_required` is a success."""

import gc
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from ruhroh_assets.core.contract import (
    Contract,
    Json,
    Location,
    compact,
    field_path,
    problems,
    require,
)
from ruhroh_assets.core.limits import DEPTH
from ruhroh_assets.ruhroh import COMMANDS, REQUEST_VERSION, RESULT_VERSION, Command

_LISTED_ERRORS = 100

# Each is `function(input, now)`, and raises `ValueError` on bad input. The assets call them too.
_FUNCTIONS: dict[Command, str] = {
    "validate": "ruhroh_assets.ruhroh.registry:validate",
    "conformance": "ruhroh_assets.technical.adapters:check_adapter",
    "scale-analyze": "ruhroh_assets.analysis.scale.fitting:analyze_scale",
    "findings": "ruhroh_assets.analysis.findings.detectors:build_findings",
    "provider-drift": "ruhroh_assets.analysis.drift.rules:compare_drift",
    "decision-packet": "ruhroh_assets.decision.ruhroh_packet:build_packet",
    "billing-reconcile": "ruhroh_assets.ruhroh.billing_commands:billing_reconcile",
    "billing-reconcile-v2": "ruhroh_assets.ruhroh.billing_commands:billing_reconcile_v2",
    "focus-validate": "ruhroh_assets.ruhroh.focus_validate:validate_dataset",
    "focus-import": "ruhroh_assets.ruhroh.focus_import:import_datasets",
    "focus-check-update": "ruhroh_assets.ruhroh.focus_updates:check_update",
    "focus-propose-update": "ruhroh_assets.ruhroh.focus_updates:propose_update",
}

_SURROGATE = re.compile("[\ud800-\udfff]")


class NotJson(ValueError):
    """A value that JSON can't carry. Its message names the place, never the value."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.location: Location = ()

    def __str__(self) -> str:
        shown = field_path(self.location[:12]) + "..." * (len(self.location) > 12)
        return f"{shown or 'input'}: {self.args[0]}"


def _text(text: str) -> str:
    if not text.isascii() and _SURROGATE.search(text):
        raise NotJson("has half of a surrogate pair, which is not Unicode text")
    return text


def json_copy(value: object, depth: int = 0) -> Any:
    """Return a copy that shares no list or object with `value`, or raise `NotJson`.

    The copy is plain JSON, and each of its numbers fits in a double.
    """
    if isinstance(value, str):
        return _text(value)
    if value is None:
        return None
    if isinstance(value, int | float):
        if not abs(value) <= sys.float_info.max:  # NaN fails every comparison
            raise NotJson("must be a finite number that a double can hold")
        return value
    if not isinstance(value, dict | list):
        raise NotJson(f"must be a JSON value, not a Python {type(value).__name__}")
    if depth >= DEPTH:
        raise NotJson(f"is nested more than the limit of {DEPTH} levels deep")
    is_object = isinstance(value, dict)
    copy: Any = dict(value) if isinstance(value, dict) else list(value)
    entries: Any = copy.items() if is_object else enumerate(copy)
    for key, item in entries:
        if is_object and not isinstance(key, str):
            raise NotJson("has a key that is not text")
        try:
            # Nearly every key and value is ASCII text, which is worth no call.
            if is_object and not key.isascii():
                _text(key)
            if not (isinstance(item, str) and item.isascii()):
                copy[key] = json_copy(item, depth + 1)
        except NotJson as error:
            error.location = (key, *error.location)
            raise
    return copy


@contextmanager
def without_collection() -> Iterator[None]:
    """Turn off the garbage collector for the block."""
    # JSON has no cycles, and looking for some again and again takes a fifth of the time.
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def result(command: str, errors: Sequence[str], output: Json | None = None) -> Json:
    """Return a command's result, in which `ok` is true exactly when there are no errors."""
    listed = list(errors[:_LISTED_ERRORS])
    if unlisted := len(errors) - len(listed):
        listed.append(f"and {unlisted:,} more")
    validation = output if output and command == "validate" else {}
    return compact(
        {
            "version": RESULT_VERSION,
            "command": command,
            "ok": not errors,
            "contractVersion": validation.get("contractVersion"),
            "errors": listed,
            "warnings": list(validation.get("warnings", [])),
            "output": output,
        }
    )


def _failures(command: Command, output: Json) -> list[str]:
    """Return the errors in an output. Three commands return their report also when it fails."""
    if command == "validate":
        return list(output["errors"])
    if command == "conformance":
        return [f"{c['name']}: {c['details']}" for c in output["checks"] if c["status"] != "passed"]
    if command == "focus-validate" and output["status"] != "passed":
        return output["blockers"] or [f"the validation is {output['status']}"]
    return []


def _output(command: Command, given: object, now: datetime, runner: Callable[[], object]) -> Json:
    require(command == "validate" or isinstance(given, dict), "input: must be an object")
    function = resolve_name(_FUNCTIONS[command])
    output = function(given, now, runner()) if command == "focus-validate" else function(given, now)
    document = output.wire() if isinstance(output, Contract) else output
    text = to_json(document)
    try:
        plain: Json = from_json(text, allow_inf_nan=False)
    except ValueError:
        raise OverflowError from None  # finite figures can add up to infinity
    return plain


@without_collection()
def dispatch(request: object, now: datetime, runner: Callable[[], object]) -> Json:
    """Answer the request with a JSON object, whatever it is.

    `now` stands in for a missing `createdAt`, and `runner` makes the FOCUS validator's runner.
    """
    if not isinstance(request, dict):
        return result("unknown", ["the request must be an object: version, command and input"])
    name, version = request.get("command"), request.get("version")
    command = next((known for known in COMMANDS if isinstance(name, str) and known == name), None)
    if command is None:
        return result("unknown", [f"command: must be one of {', '.join(COMMANDS)}"])
    if not isinstance(version, str) or version != REQUEST_VERSION:
        return result(command, [f"version: must be {REQUEST_VERSION}"])
    try:
        output = _output(command, json_copy(request.get("input")), now, runner)
        return result(command, _failures(command, output), output)
    except ValidationError as error:
        return result(command, problems(error))
    except ValueError as error:
        return result(command, [str(error) or "input: is not valid"])
    except ArithmeticError:
        return result(command, ["input: its figures are too large or too small to compute with"])
    except Exception as error:
        # Only the kind is named: the text of an unforeseen error could quote private input.
        return result(command, [f"ruhroh-assets failed on this input ({type(error).__name__})"])
