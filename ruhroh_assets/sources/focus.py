"""A study's FOCUS files, and the FinOps Foundation's validator where a source names it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ruhroh_assets.billing.focus import (
    FileValidation,
    Unavailable,
    arguments,
    judged,
    not_validated,
    outcomes_in,
)
from ruhroh_assets.billing.focus_evidence import FocusFile, FocusFiles, SupportingRecord
from ruhroh_assets.billing.rows import (
    BillRow,
)
from ruhroh_assets.core.contract import compact
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.core.tables import rows_sha256, storable
from ruhroh_assets.core.window import Window
from ruhroh_assets.io.focus_validator import SubprocessRunner
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.bills.focus import FocusSettings, ValidatorSettings
from ruhroh_assets.readers.tabular.grid import PARQUET
from ruhroh_assets.sources.bills import bill_files
from ruhroh_assets.sources.reading import Reading, digest_of
from ruhroh_assets.sources.source_asset import source_asset
from ruhroh_assets.sources.study_sources import Sources

_VALIDATOR_PACKAGE = "focus_validator"


@dataclass(frozen=True)
class _Validator:
    """The validator as it is installed now. Any change to it has the files validated again."""

    settings: ValidatorSettings
    program: Path
    rules: Path | None
    package: Path | None  # None where the program is a wrapper, outside its environment
    version: str | None
    hashes: tuple[str | None, ...]  # of the program and of the rules

    @classmethod
    def find(cls, sources: Sources, settings: ValidatorSettings) -> "_Validator":
        program = sources.file(settings.path, "validator").path.resolve()
        rules = sources.study.resolve(settings.rules).resolve() if settings.rules else None
        installed = f"lib/*/site-packages/{_VALIDATOR_PACKAGE}-*.dist-info"
        info = min(program.parent.parent.glob(installed), default=None)
        files = [program, *(sorted(rules.glob("model-*.json")) if rules else ())]
        return cls(
            settings,
            program,
            rules,
            info and info.parent / _VALIDATOR_PACKAGE,
            info.stem.partition("-")[2] if info else None,
            tuple(SubprocessRunner().file_sha256(str(path)) for path in files),
        )

    def run(self, content: bytes, dataset: str) -> bytes:
        """Return the validator's JUnit output for a file's content.

        It runs in a scratch folder, since it logs there and finds its data by a relative path.
        """
        if self.hashes[0] is None:
            raise Unavailable("there is no program at `validator`; correct the path")
        with TemporaryDirectory(prefix="focus-validate-") as scratch:
            data = Path(scratch, "data.parquet" if content.startswith(PARQUET) else "data.csv")
            data.write_bytes(content)
            if self.package:
                Path(scratch, _VALIDATOR_PACKAGE).symlink_to(self.package)
            rules = str(self.rules) if self.rules else None
            asked = str(data), self.settings.focus_version, dataset, rules
            return SubprocessRunner(Path(scratch), "`timeout_seconds`").validate(
                lambda output: [str(self.program), *arguments(*asked, output)],
                self.settings.timeout_seconds,
            )


def _validate(
    validator: _Validator, path: Path, ref: str, digest: str, dataset: str
) -> FileValidation:
    """Return the validator's result for the file at `path`, if it still has the hash `digest`."""
    file = SourceFile(path, "validator", path.name)
    try:
        if file.sha256 != digest:
            raise Unavailable("the file changed after it was read; run again")
        result = judged(outcomes_in(validator.run(file.unpacked(), dataset)))
    except InputError as error:
        result = not_validated(f"the file {error.faults[0].problem}")
    except Unavailable as reason:
        result = not_validated(str(reason))
    about = {"path": ref, "dataset": dataset, "sha256": digest}
    versions = {
        "validatorVersion": validator.version,
        "focusVersion": validator.settings.focus_version,
    }
    return FileValidation.model_validate({**about, **result, **compact(versions)})


def _focus_files(
    sources: Sources, whole: Reading, part: Reading
) -> Iterator[tuple[FocusFile, object]]:
    """Yield the files of a source that bear on `part`, each with what its validation rests on."""
    if not isinstance(settings := whole.settings, FocusSettings):
        return
    records = whole.table(SupportingRecord).group_by(["file", "dataset"]).aggregate([])
    datasets = {line["file"]: line["dataset"] for line in records.to_pylist()}
    datasets |= dict.fromkeys(part.table(BillRow)["file"].unique().to_pylist(), "CostAndUsage")
    validator = _Validator.find(sources, settings.validator) if settings.validator else None
    root = sources.root(next(source for source in sources.declared if source.id == whole.id))
    for ref, dataset in sorted(datasets.items()):
        if validator is None:
            yield FocusFile(ref, dataset, None), None
            continue
        path, digest = root / ref.removeprefix(f"sources/{whole.id}/"), whole.hashes[ref][ref]
        # A file is validated once, however many windows have its rows.
        asked = validator, path, ref, digest, dataset
        validate = partial(sources.once, asked, partial(_validate, *asked))
        program = validator.version, validator.hashes, os.access(validator.program, os.X_OK)
        basis = digest, validator.settings.model_dump(), program
        yield FocusFile(ref, dataset, validate), basis


@source_asset()
def focus_evidence(sources: Sources, window: Window) -> FocusFiles:
    """FOCUS invoices, billing periods and commitments, and the validator that the study names."""
    whole = sources.evidence("bills")
    pairs = zip(whole.readings, bill_files.load(sources, window).readings, strict=True)
    found = [entry for pair in pairs for entry in _focus_files(sources, *pair)]
    records = storable(whole.table(SupportingRecord))
    # The charges are in the digest of the bills.
    digest = digest_of(rows_sha256(records), [(f.path, f.dataset, basis) for f, basis in found])
    return FocusFiles([file for file, _ in found], records, digest)
