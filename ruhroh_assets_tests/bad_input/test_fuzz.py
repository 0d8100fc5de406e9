"""Whatever a file holds, reading it gives a result or a fault. Any other exception fails."""

import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

from ruhroh_assets.cli.connector import _describe
from ruhroh_assets.cli.rebound import _checked
from ruhroh_assets.core.faults import InputError
from ruhroh_assets.readers.base import SourceFile
from ruhroh_assets.readers.registry import all_readers
from ruhroh_assets.ruhroh.connector.protocol import Recording
from ruhroh_assets.ruhroh.connector.steps import judge_privacy
from ruhroh_assets.sources.diagnostics import trajectories
from ruhroh_assets.sources.discovery import discover
from ruhroh_assets.sources.prices import read_table
from ruhroh_assets.sources.reviews import read_reviews
from ruhroh_assets.sources.runs import call_files, run_files
from ruhroh_assets.sources.scaffold import study_text
from ruhroh_assets.sources.study_sources import EVERYTHING, Sources
from ruhroh_assets.study.settings import SECTIONS, Study
from ruhroh_assets_tests.bad_input.mutations import OTHERS, SCALE, SEED, TEXTS, TIMES, mutated
from ruhroh_assets_tests.bad_input.samples import SAMPLES
from ruhroh_assets_tests.support import FIXTURES, ROOT

pytestmark = pytest.mark.integration

NESTED = [{key: text} for key in ("target", "cost", "start", "\0") for text in TEXTS[:4] + TIMES]


def assert_clear(attempt):
    """Whether it was refused. An attempt returns its faults, or raises them."""
    try:
        faults = attempt()
    except InputError as error:
        faults = error.faults
    for fault in faults:
        assert len(str(fault).encode()) < 20_000  # so it can be stored, and read
    return bool(faults)


def fuzz(name, files, rounds, *attempts):
    """Counts the refusals. A failure leaves its file in place."""
    chance, refused = random.Random(f"{SEED} {name}"), 0
    assert not any(attempt() for attempt in attempts)
    for _ in range(round(rounds * SCALE)):
        [path] = chance.choices(files, [path.stat().st_size for path in files])
        clean = path.read_bytes()
        path.write_bytes(mutated(path.name, clean, chance))
        refused += sum(map(assert_clear, attempts))
        path.write_bytes(clean)
    return refused


def initialise(study, source):
    text = study_text(study, discover([source], by_folder=False))
    (study / "study.yaml").write_text(text, encoding="utf-8")
    return Study.open(study)


def faults_of(study):
    sources = Sources(study)
    sources.select()
    loaded = (source.load(sources, EVERYTHING) for source in (run_files, call_files))
    faults = [fault for value in loaded for fault in value.faults]
    faults += [fault for section in SECTIONS for fault in sources.evidence(section).faults]
    faults = [fault for fault in faults if fault.check != "coverage"]
    if all(fault.at for fault in faults):  # or else no window gets that far
        trajectories.load(sources, EVERYTHING).read()
    return faults


def written(folder, name):
    (source := folder / "source").mkdir(parents=True)
    SAMPLES[name](source)
    return source


def test_every_reader_has_a_sample(tmp_path):
    folders = [written(tmp_path / str(number), name) for number, name in enumerate(SAMPLES)]
    readers = {reader for reader in all_readers() if reader.section != "changes"}  # no rows
    assert {found.reader for found in discover(folders, False).sources} == readers


@pytest.mark.parametrize("name", SAMPLES)
def test_a_source(tmp_path, name):
    source = written(tmp_path, name)
    study, files = initialise(tmp_path, source), sorted(filter(Path.is_file, source.rglob("*")))

    def recognise():
        initialise(tmp_path, source)
        return []

    fuzz(name, files, 6, recognise, lambda: faults_of(study))


@pytest.mark.parametrize("name", SAMPLES)
def test_the_options_of_a_source(tmp_path, name):
    [source, *_] = Sources(initialise(tmp_path, written(tmp_path, name))).declared
    clean, chance = source.settings.model_dump(mode="json"), random.Random(f"{SEED} {name}")
    for _ in range(round(4 * SCALE)):
        odd = {chance.choice(list(clean)): chance.choice(TEXTS + TIMES + OTHERS + NESTED)}
        study = {"version": 1, source.section: [clean | odd]}
        (tmp_path / "study.yaml").write_text(json.dumps(study))
        assert_clear(lambda: faults_of(Study.open(tmp_path)))


def study_file(path):
    sources = Sources(Study.open(path))
    for source in sources.declared:
        sources.root(source)
        with suppress(OSError):  # reading the source makes that a fault
            sources.files(source)
    sources.select()
    return []


def price_table(path):
    read_table(SourceFile(path, "prices", path.name))
    return []


def connector(path):
    _describe(path.name, path.read_bytes())
    return []


def fixture(path):
    recording = Recording.parse(path.name, path.read_bytes())
    judge_privacy(recording)
    return recording.faults


def reviews(path):
    read_reviews(path.parent)
    return []


def rebound(path):
    assessment, errors, _ = _checked(path.name, path.read_bytes())
    json.dumps(assessment and assessment.wire(), allow_nan=False)
    return errors


REVIEW = {"id": 1, "at": "2026-07-01T00:00:00Z", "window": "all", "action": "withdraw"}
REVIEW |= {"subject": "a", "role": "lead", "reason": "Synthetic.", "sha256": "a" * 64}
RATES = {"in": 2, "cachedIn": 0.2, "cacheWrite5m": 2.5, "out": 10}
DOCUMENTS = [
    (study_file, "study.yaml", ROOT / "ruhroh_assets/demo/study.yaml"),
    (price_table, "prices.json", {"model": RATES, "other": RATES}),
    (reviews, "reviews.yaml", {"version": 1, "reviews": [REVIEW]}),
    (rebound, "rebound.yaml", FIXTURES / "rebound/valid/6-simpson-reversal.yaml"),
    (connector, "connector.yaml", ROOT / "examples/synthetic-connector/connector.yaml"),
    (fixture, "fixture.jsonl", ROOT / "examples/synthetic-connector/fixture.jsonl"),
]


@pytest.mark.parametrize(("read", "name", "clean"), DOCUMENTS, ids=[own[1] for own in DOCUMENTS])
def test_a_document(tmp_path, read, name, clean):
    path = tmp_path / name
    path.write_bytes(clean.read_bytes() if isinstance(clean, Path) else json.dumps(clean).encode())
    assert fuzz(name, [path], 15, lambda: read(path))
