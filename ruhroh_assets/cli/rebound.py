"""`rebound check`: read one document, recompute it, and print the result with its receipt."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from ruhroh_assets.analysis.rebound.accounting import KEY, Assessment, Change, Decomposition
from ruhroh_assets.analysis.rebound.checking import (
    IndependentReview,
    Receipt,
    check,
    fields_outside,
    receipt,
)
from ruhroh_assets.analysis.rebound.figures import percent, show
from ruhroh_assets.cli.terminal import print_json, say
from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.contract import field_path
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.core.limits import SETTINGS_BYTES
from ruhroh_assets.core.words import listed
from ruhroh_assets.io import ssh_keygen
from ruhroh_assets.io.files import read_argument
from ruhroh_assets.study.disk import write_atomically
from ruhroh_assets.study.yaml_file import YamlFile

_NAMESPACE = "rebound-review"
_STYLES = {"promoted": "green", "promoted_with_scope": "green", "reject": "red"}


def check_file(
    file: Path, as_json: bool, keep: Path | None, review: tuple[Path, Path] | None
) -> int:
    """Check one document, print the result, and return the exit status.

    `keep` is where to write the receipt, and `review` is a signature of it with the allowed
    signers.
    """
    assessment, output, record, warnings = None, None, None, list[str]()
    try:
        content = read_argument(file, SETTINGS_BYTES)
        assessment, errors, warnings = _checked(str(file), content)
        output = assessment.wire() if assessment else None
        record = receipt(content, assessment)
        if review:
            record["independent_review"] = _review(record, *review)
    except InputError as error:
        errors = list(map(str, error.faults))
    if keep and record and not (review and errors):
        write_atomically(keep, document_bytes(record))
    if as_json:
        answer = {"ok": not errors, "errors": errors, "warnings": warnings}
        print_json(answer | {"output": output, "receipt": record})
    elif assessment and record and not errors:
        _show_assessment(assessment, warnings, record)
    else:
        say("rebound check: failed", "red")
        for line in errors:
            say(line, "red", indent=2)
    return int(bool(errors))


def _checked(name: str, content: bytes) -> tuple[Assessment | None, list[str], list[str]]:
    """Return a file's assessment, its errors with their lines, and its warnings."""
    if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        content = content.replace(b"\t", b" ")  # JSON allows tabs between values, and YAML doesn't
    file = YamlFile.parse(name, content)
    checked, errors = check(file.value), []
    within = (KEY,) if isinstance(file.value, dict) and KEY in file.value else ()
    beside = [(key,) for key in fields_outside(file.value)] if within else []
    for problem in checked.problems:
        at = problem.location
        line = file.line(at if at in beside else (*within, *at))
        place = ", ".join(filter(None, [name, f"line {line}", field_path(problem.location)]))
        errors.append(f"{place}: {problem.message}")
    return checked.assessment, errors, list(checked.warnings)


def _review(unsigned: Receipt, signature: Path, signers: Path) -> IndependentReview:
    """Return who signed these very bytes, by a key that `signers` lists."""
    content = read_argument(signature, SETTINGS_BYTES)
    ssh_keygen.require_signers(signers)
    reviewer = ssh_keygen.signer(document_bytes(unsigned), content, _NAMESPACE, signers)
    if not reviewer:
        problem = f"is not a signature of this receipt by a key in {signers}"
        remedy = f"Write it with --receipt, then run `ssh-keygen -Y sign -n {_NAMESPACE}` on it."
        raise InputError(Fault(str(signature), None, problem, remedy))
    return {"status": "reviewed", "reviewer": reviewer, "signature_sha256": sha256(content)}


def _show_assessment(assessment: Assessment, warnings: list[str], receipt: Receipt) -> None:
    overall, cost = assessment.overall_disposition, assessment.total_cost
    missing = assessment.missing_evidence
    say(f"The document is valid. Overall: {overall}", f"bold {_STYLES.get(overall, 'yellow')}")
    for reason in assessment.reasons:
        if reason not in missing:
            say(reason, indent=2)
    say(f"\nVolume: {_moved(assessment.volume)}")
    if cost.per_governed_outcome != Change():
        bound = ", at least" if cost.lacks else ""
        review = "with" if cost.includes_review else "without"
        amounts = f"{_moved(cost.per_governed_outcome)} {cost.currency}"
        say(f"Total cost per accepted governed outcome{bound}: {amounts}, {review} review time")
    _show_resources(assessment)
    _section("Stop conditions that fired", (f"{x.name}: {x.finding}" for x in assessment.fired))
    _section("Simpson reversals", (item.finding for item in assessment.simpson_reversals))
    _section("Missing evidence", missing)
    _section("Notes", (*assessment.notes, *warnings))
    signed = receipt["independent_review"]
    by = f" by {signed['reviewer']}" if "reviewer" in signed else ""
    say(f"\nInput sha256  {receipt['input_sha256']}", "dim")
    say(f"Output sha256 {receipt['output_sha256']}", "dim")
    say(f"Independent review: {signed['status']}{by}. This changes no route.", "dim")


def _show_resources(assessment: Assessment) -> None:
    unmeasured: dict[str, list[str]] = {}
    for name, result in assessment.resources.items():
        if result.per_unit.baseline is None or result.per_unit.observed is None:
            unmeasured.setdefault(result.reason, []).append(name)
            continue
        fraction = assessment.rebound_fraction[name]
        rebound = f", rebound {percent(Fraction(fraction))}" if fraction else ""
        figures = f"Per unit {_moved(result.per_unit)}, total {_moved(result.total)}"
        lines = [result.reason, figures, *map(_why, result.decompositions)]
        _section(f"{name}: {result.disposition}{rebound}", lines)
    for reason, names in unmeasured.items():
        _section(f"{listed(names, 6)}: inconclusive", [reason])


def _section(title: str, lines: Iterable[str]) -> None:
    if shown := list(lines):
        say(f"\n{title}", "bold")
    for line in shown:
        say(line, indent=2)


def _moved(change: Change) -> str:
    return f"{show(change.baseline)} -> {show(change.observed)}"


def _why(parts: Decomposition) -> str:
    effects = {"volume": parts.volume, "mix": parts.mix, "unit efficiency": parts.unit_efficiency}
    if parts.dimension is None:
        del effects["mix"]
    terms = ", ".join(f"{name} {'+' * (x > 0)}{show(x)}" for name, x in effects.items())
    return f"Why{f', by {parts.dimension}' if parts.dimension else ''}: {terms}"
