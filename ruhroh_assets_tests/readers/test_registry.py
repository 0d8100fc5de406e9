"""The example package, found through its entry point as an installed one is."""

import importlib
import shutil
import subprocess
import sys
import tomllib

import pytest

from ruhroh_assets.readers.registry import plugins
from ruhroh_assets.report.window_json import window_json
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.watch import local_inputs
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.disk import code_version
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.readers.run_sources import cohort, failures, initialised
from ruhroh_assets_tests.studies import cli, compute
from ruhroh_assets_tests.support import FIXTURES, ROOT

pytestmark = pytest.mark.integration

EXAMPLE = ROOT / "examples/junit-reader"
REPORT = EXAMPLE / "synthetic.xml"
PROJECT = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]


def forget():
    """As a new process would."""
    sys.modules.pop("ruhroh_junit", None)
    importlib.invalidate_caches()
    plugins.cache_clear(), code_version.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    site = tmp_path / "site"
    info = site / "ruhroh_junit.dist-info"
    info.mkdir(parents=True)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(old="", new="", version=PROJECT["version"], name="junit"):
        code = (EXAMPLE / "ruhroh_junit.py").read_text()
        assert old in code
        (site / "ruhroh_junit.py").write_text(code.replace(old, new))
        (info / "METADATA").write_text(f"Name: {PROJECT['name']}\nVersion: {version}\n")
        [(group, points)] = PROJECT["entry-points"].items()
        (info / "entry_points.txt").write_text(f"[{group}]\n{name} = {points['junit']}\n")
        forget()

    yield install
    shutil.rmtree(site)
    forget()


def test_the_example_reads_its_report(tmp_path, install):
    assert "in no known format" in cli("init", tmp_path, REPORT, exits=1).stderr
    install()
    summary = window_json(initialised(tmp_path, REPORT))
    target = summary["targets"]["synthetic-agent"]
    assert (target["runs"], target["accepted"], target["cost"]["totals"]) == (2, 1, {"USD": "0.65"})
    assert summary["left_out"] == {"a skipped test": 1}


def test_a_study_with_a_plugin_is_always_read_again(tmp_path, install):
    install()
    cli("init", tmp_path, REPORT)
    assert local_inputs(Sources(Study.open(tmp_path))) == []


def test_saved_work_is_redone_for_a_new_version_or_new_code(tmp_path, install):
    install()
    window = initialised(tmp_path, REPORT).window
    cache = tmp_path / ".cache/junit.zip"
    parsed = cache.read_bytes()
    install()
    assert WindowState.of(Sources(Study.open(tmp_path)), window).up_to_date
    install(version="0.2.0")
    assert not WindowState.of(Sources(Study.open(tmp_path)), window).up_to_date
    assert compute(tmp_path).up_to_date and cache.read_bytes() != parsed
    install('"USD"', '"EUR"', version="0.2.0")
    assert cohort(compute(tmp_path))["currency"].to_pylist() == ["EUR", "EUR"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"old": "from xml.etree", "new": "from absent"}, "No module named 'absent'"),
        ({"old": "class JUnitSettings", "new": "raise SystemExit(9)\nclass S"}, "SystemExit"),
        ({"old": "(Reader[JUnitSettings])", "new": ""}, "is not a subclass of Reader"),
        ({"old": 'name = "junit"', "new": 'name = "other"'}, "`name` is not the entry point's"),
        ({"old": '"runs"', "new": '"results"'}, "`section`"),
        ({"old": "    settings = JUnitSettings\n", "new": ""}, "`settings`"),
    ],
)
def test_one_that_does_not_load_stops_only_its_own_studies(tmp_path, install, change, cause):
    install()
    cli("init", tmp_path / "own", REPORT)
    install(**change)
    for result in (
        cli("run", tmp_path / "own", exits=1),
        cli("init", tmp_path / "again", REPORT, exits=1),
        cli("init", tmp_path / "other", FIXTURES / "harbor"),
    ):
        assert "reader junit of the package ruhroh-junit 0.1.0" in result.stderr
        assert cause in result.stderr
    assert len(cohort(compute(tmp_path / "other"))) == 4


def test_a_built_in_format_can_not_be_replaced(tmp_path, install):
    install('"junit"', '"harbor"', name="harbor")
    assert "has the same name" in cli("init", tmp_path, FIXTURES / "harbor").stderr
    assert len(cohort(compute(tmp_path))) == 4


def test_a_crash_in_recognise_is_shown(tmp_path, install):
    install("file.suffix", "file.absent")
    assert "AttributeError in ruhroh_junit.py" in cli("init", tmp_path, REPORT, exits=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("float(passed)", "float('PRIVATE')", "ValueError in ruhroh_junit.py, line"),
        ("    def read(", "    units = None\n\n    def read(", "TypeError"),
        ("cost=cost,", "cost=float(cost),", "Run.cost: must be a valid string"),
        ("cost=cost,", "cost='$1',", "`cost` must be decimal text"),
        ('"USD" if', "None if", "`cost` needs `currency`"),
        ('"complete" if', '"unavailable" if', "`cost_coverage` is unavailable"),
        ('"passed" if', '"PRIVATE" if', "Run.status"),
        ("float(passed)", "None", "a passed run needs a `score`"),
        ("file=file.ref", "file=file.name", "must be `unit.main.ref`"),
        ("yield Run(", "yield dict(", "must yield rows"),
    ],
)
def test_a_mistake_in_reading_holds_the_gate(tmp_path, install, old, new, cause):
    install(old, new)
    message = failures(initialised(tmp_path, REPORT))["readable"]
    assert "synthetic.xml: the reader junit of the package ruhroh-junit" in message
    assert cause in message and "PRIVATE" not in message


def test_the_exports_cost_nothing_until_they_are_used():
    code = (
        "import sys, ruhroh_assets.readers as readers\n"
        "assert not {'pyarrow', 'pydantic'} & sys.modules.keys()\n"
        "assert all(getattr(readers, name) for name in readers.__all__)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
