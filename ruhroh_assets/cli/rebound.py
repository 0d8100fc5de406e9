"""`rebound check`: read one document, recompute it, and print the result with its receipt."""

import subprocess
from pathlib import Path

from ruhroh_assets.analysis.rebound.checking import check, receipt
from ruhroh_assets.analysis.rebound.contract import KEY
from ruhroh_assets.analysis.rebound.result import Assessment
from ruhroh_assets.cli.rebound_summary import show_assessment
from ruhroh_assets.cli.terminal import print_json, say
from ruhroh_assets.core.canonical import document_bytes, sha256
from ruhroh_assets.core.contract import Json, field_path
from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.study.disk import write_atomically
from ruhroh_assets.study.yaml_file import MAX_BYTES, YamlFile

NAMESPACE = "rebound-review"


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        problem = f"can't be opened ({error.strerror})"
        raise InputError(Fault(str(path), None, problem, "Check the path.")) from None


def _checked(name: str, content: bytes) -> tuple[Assessment | None, list[str], list[str]]:
    if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        content = content.replace(b"\t", b" ")  # JSON allows tabs between values, and YAML doesn't
    file = YamlFile.parse(name, content)
    checked, errors = check(file.value), []
    within = (KEY,) if isinstance(file.value, dict) and KEY in file.value else ()
    for problem in checked.problems:
        line = file.line((*within, *problem.location))
        place = ", ".join(filter(None, [name, f"line {line}", field_path(problem.location)]))
        errors.append(f"{place}: {problem.message}")
    return checked.assessment, errors, list(checked.warnings)


def _review(unsigned: Json, signature: Path, signers: Path) -> Json:
    """Who signed these very bytes, by a key that `signers` lists."""

    def ssh(action: str, *options: str | Path) -> str:
        command = ["ssh-keygen", "-Y", action, "-s", signature, "-f", signers, *options]
        done = subprocess.run(command, input=document_bytes(unsigned), capture_output=True)
        if done.returncode:
            problem = f"is not a signature of this receipt by a key in {signers}"
            remedy = f"Write it with --receipt, then run `ssh-keygen -Y sign -n {NAMESPACE}` on it."
            raise InputError(Fault(str(signature), None, problem, remedy))
        return done.stdout.decode(errors="replace")

    digest = sha256(_read(signature))
    _read(signers)
    reviewer = ssh("find-principals").partition("\n")[0]
    ssh("verify", "-I", reviewer, "-n", NAMESPACE)
    return {"status": "reviewed", "reviewer": reviewer, "signature_sha256": digest}


def check_file(
    file: Path, as_json: bool, keep: Path | None, review: tuple[Path, Path] | None
) -> int:
    assessment, output, record, warnings = None, None, None, list[str]()
    try:
        content = _read(file)
        assessment, errors, warnings = _checked(str(file), content)
        output = assessment.wire() if assessment else None
        record = receipt(content, output)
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
        show_assessment(assessment, warnings, record)
    else:
        say("rebound check: failed", "red")
        for line in errors:
            say(line, "red", indent=2)
    return int(bool(errors))
