"""The manual holds together, and names what the product offers."""

import importlib
import pkgutil
import re
import shutil
import subprocess
import sys
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

from ruhroh_assets.cli.app import app
from ruhroh_assets_tests.studies import cli, failed, run_json, run_row, run_rows, table_study
from ruhroh_assets_tests.support import ROOT

DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *DOCS,
    *sorted((ROOT / "examples").glob("*/README.md")),
]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    found = tokens(page)
    titles = (found[at + 1].content for at, t in enumerate(found) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    for child in (child for token in tokens(page) for child in token.children or ()):
        target = child.attrGet("href") or child.attrGet("src")
        if target and not (url := urlsplit(target)).scheme:
            yield (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_every_page_and_image_can_be_reached_from_the_readme():
    seen, ahead = set(), [ROOT / "README.md"]
    while ahead:
        if (path := ahead.pop()) not in seen:
            seen.add(path)
            ahead += [to for to, _ in links(path)] if path in PAGES else []
    assert {*DOCS, *(ROOT / "docs/images").iterdir()} - seen == set()


def blocks(page, language):
    return [t.content for t in tokens(ROOT / page) if t.type == "fence" and t.info == language]


def first_cells(page):
    """Return the first word of each code span in the first column of a page's tables."""
    cells = re.findall(r"^\| (.+?) \|", (ROOT / page).read_text(), re.MULTILINE)
    return set(re.findall(r"`(\w+)[^`]*`", " ".join(cells)))


def test_every_command_is_listed():
    assert set(typer.main.get_command(app).commands) <= first_cells("docs/study.md")


def test_the_api_page_lists_exactly_the_public_names():
    sections = re.split(r"^## `(.+)`$", (ROOT / "docs/python-api.md").read_text(), flags=re.M)[1:]
    packages = [name.removeprefix("ruhroh_assets") for name in sections[::2]]
    assert packages == ["", ".defs", ".readers", ".economy"]
    for name, text in zip(sections[::2], sections[1::2], strict=True):
        items = " ".join(re.findall(r"^- .+", text, re.MULTILINE))
        module = importlib.import_module(name)
        assert sorted(re.findall(r"`(\w+)`", items)) == sorted(module.__all__)
        assert all(hasattr(module, item) for item in module.__all__)
    below = re.findall(r"`([a-z.]+)\.(\w+)`", sections[-1])
    assert below
    for module, item in below:
        assert callable(pkgutil.resolve_name(f"ruhroh_assets.economy.{module}:{item}"))


@pytest.mark.integration
def test_the_tutorial_gives_the_answers_that_it_states(tmp_path):
    [table], runs, study = blocks("docs/tutorial.md", "csv"), tmp_path / "runs.csv", tmp_path / "s"
    runs.write_text(table)
    cli("init", study, runs)
    assert cli("run", study).stdout.startswith(blocks("docs/tutorial.md", "text")[0])
    runs.write_text(table.replace("0.90", ""))
    assert "coverage" in failed(run_json(study)["windows"]["all"])


@pytest.mark.integration
def test_an_asset_is_added_as_the_guide_says(tmp_path):
    value, asset, view, section = blocks("docs/add-an-asset.md", "python")
    package = shutil.copytree(ROOT / "ruhroh_assets", tmp_path / "ruhroh_assets")
    (package / "analysis/run_errors.py").write_text(value)
    with (package / "defs/assets/analysis.py").open("a") as file:
        file.write(asset)
    (package / "report/views/run_errors.py").write_text(view)
    views = package / "report/views/__init__.py"
    imports = (
        "from ruhroh_assets.analysis.run_errors import RunErrors\n"
        "from ruhroh_assets.report.views import run_errors\n"
    )
    text = views.read_text().replace("\n_SECTIONS", f"\n{imports}_SECTIONS")
    views.write_text(text.replace("\n)\nSECTIONS", f"\n{section},)\nSECTIONS"))
    lost = run_row("a", 50, passed=False, error_type="Timeout")
    study = table_study(tmp_path / "study", [*run_rows(), lost])

    command = [sys.executable, "-c", "from ruhroh_assets.cli import main; main()", "run", study]
    done = subprocess.run(
        [*command, "--verbose", "--fail-on", "no_errors"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 3, done.stderr
    for shown in (done.stdout, (study / "evidence/all/report.html").read_text()):
        assert "Runs with an error: 1." in shown and "Repeat those runs." in shown
    assert (study / "evidence/all/run-errors.json").exists()
