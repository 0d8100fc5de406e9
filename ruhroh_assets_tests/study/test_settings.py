import pytest

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.study.settings import Study

HEAD = "version: 1\nruns:\n  - {path: runs.csv, format: table}\n"
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 25)
)


def opened(folder, text, encoding="utf-8"):
    (folder / "study.yaml").write_text(text, encoding=encoding)
    return Study.open(folder).settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "suite:\n  quality_flor: 0.3", "line 5, suite.quality_flor: is not a known field"),
        (HEAD + "suite:\n  quality_flor: 0.3", "Did you mean quality_floor?"),
        (HEAD + "suite: {min_runs: many}", "line 4, suite.min_runs: must be a valid integer"),
        (HEAD + "windows: [{id: ../x}]", "windows[0].id: becomes a folder's name"),
        (HEAD + "windows: [{id: a}, {id: A}]", "two windows have the id a"),
        (HEAD + "windows: [{id: a, baseline: b}]", "must be another window's id"),
        (HEAD + "windows: [{id: a, start: 01/02/2026}]", "with the year first"),
        (HEAD + "windows: [{id: a, start: 2026-07-01, end: 2026-06-01}]", "end must be after"),
        (HEAD.replace("table", "tabel"), "line 3, runs[0]: needs a path and a format"),
        (HEAD.replace("version: 1", "version: 2"), "needs a newer ruhroh-assets"),
        (HEAD + "runs: []", "line 4: repeats a key"),
        (HEAD + "\tsuite: x", "line 4: is not YAML"),
        ("version: 1", "needs at least one source"),
        ("version: 1", "scale, agent_logs, changes"),
        ("", "version: is required"),
        ("a: " + "[" * 5000 + "]" * 5000, "100 levels deep"),
        (ALIAS_BOMB, "fewer aliases"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_fault_names_its_place(tmp_path, text, message):
    with pytest.raises(InputError) as caught:
        opened(tmp_path, text)
    assert "study.yaml" in str(caught.value) and message in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_study_saved_on_windows_is_the_same(tmp_path, encoding):
    text = HEAD + "windows: [{id: 2026-07, start: 2026-07-01}]\n"
    typed = text.replace("\n", "\r\n").replace("table", "Table").replace("07-01", "7-1")
    assert opened(tmp_path, typed, encoding) == opened(tmp_path, text)
