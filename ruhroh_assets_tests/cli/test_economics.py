import json

import pytest
from typer.testing import CliRunner

from ruhroh_assets.cli import app
from ruhroh_assets.ruhroh import COMMANDS
from ruhroh_assets.ruhroh.dispatch import NAMES
from ruhroh_assets_tests.ruhroh.samples import ask, sample
from ruhroh_assets_tests.ruhroh_documents import adapter_manifest


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def economics(tmp_path):
    def call(command, content, *options):
        file = tmp_path / "input.json"
        file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return cli("economics", command, file, *options)

    return call


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_prints_the_dispatchers_answer_or_a_summary(economics, command):
    given = sample(command)
    answer, ok = ask(command, given), command != "focus-validate"  # it is given no validator
    printed, shown = economics(command, given, "--json"), economics(command, given)
    assert json.loads(printed.stdout) == answer
    assert printed.exit_code == shown.exit_code == int(not ok)
    head, *lines = shown.stdout.splitlines()
    assert head == f"{command}: {'ok' if ok else 'failed'}"
    assert lines
    assert "{" not in shown.stdout


def test_a_reconciliation_that_is_not_ready_says_why_and_exits_0(economics):
    done = economics("billing-reconcile-v2", sample("billing-reconcile-v2"))
    assert done.exit_code == 0
    assert "USD: 3.5 billed, 3.5 assigned" in done.stdout
    assert "blocker: ambiguous or unmatched: 1 row" in done.stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_any_unicode_file_is_read(economics, encoding):
    given = {"manifest": adapter_manifest() | {"adapterId": "café"}}
    content = json.dumps(given, ensure_ascii=False).encode(encoding)
    done = economics("conformance", content, "--json")
    assert json.loads(done.stdout) == ask("conformance", given)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "line 1, column 1"),
        (b'{"a": 1}\n{"a": 2}', "line 2, column 1"),
        (b'{"a": "caf\xe9"}', "UTF-8"),
        (b'{"a": 1, "a": 2}', "key a twice"),
        (b"[" * 200_000, "100 levels deep"),
        (b"9" * 5000, "4,300 digits"),
        (b'{"a": 1e999}', "a: must be a finite number"),
        (b'{"a": "\\ud800"}', "a: has half of a surrogate pair"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gives_its_cause(economics, content, cause):
    done = economics("validate", content, "--json")
    assert done.exit_code == 1
    assert cause in json.loads(done.stdout)["errors"][0]


def test_a_missing_file_is_named(tmp_path):
    done = cli("economics", "validate", tmp_path / "gone.json")
    assert done.exit_code == 1
    assert "gone.json: can't be opened" in done.stdout


def test_text_from_the_file_is_neither_markup_nor_terminal_codes(economics):
    manifest = adapter_manifest() | {"adapterId": "[red]x\x1b[2J"}
    assert "[red]x [2J" in economics("conformance", {"manifest": manifest}).stdout


def test_unknown_names_are_wrong_usage(economics):
    assert economics("valdate", {}).exit_code == cli("schema", "suite-v9").exit_code == 2


@pytest.mark.parametrize("name", ["suite-v2", "ruhroh_suite_v2", "suite-v2.schema.json"])
def test_schema_lists_and_prints(name):
    assert cli("schema").stdout.split() == [*NAMES.values(), "rebound-accounting-v0.1"]
    assert json.loads(cli("schema", name).stdout)["title"] == "suite-v2"
