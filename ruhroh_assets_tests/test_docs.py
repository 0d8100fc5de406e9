"""The manual holds together, and names what the product offers."""

import importlib
import pkgutil
import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

from ruhroh_assets.cli.app import app
from ruhroh_assets_tests.support import ROOT

DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", *DOCS, *sorted((ROOT / "examples").glob("*/README.md"))]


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


def test_every_command_is_listed():
    listed = re.findall(r"^\| `([a-z]+)", (ROOT / "docs/study.md").read_text(), re.MULTILINE)
    assert set(typer.main.get_command(app).commands) - set(listed) == set()


def test_the_api_page_lists_exactly_the_public_names():
    sections = re.split(r"^## `(.+)`$", (ROOT / "docs/python-api.md").read_text(), flags=re.M)[1:]
    assert sections[::2] == ["ruhroh_assets", "ruhroh_assets.readers", "ruhroh_assets.economy"]
    for name, text in zip(sections[::2], sections[1::2], strict=True):
        cells = " ".join(re.findall(r"^\| (`.+?) \|", text, re.MULTILINE))
        module = importlib.import_module(name)
        assert sorted(re.findall(r"`(\w+)`", cells)) == sorted(module.__all__)
        assert all(hasattr(module, item) for item in module.__all__)
    below = re.findall(r"`([a-z.]+)\.(\w+)`", sections[-1].partition("| Use | Name |")[2])
    assert below
    for module, item in below:
        assert callable(pkgutil.resolve_name(f"ruhroh_assets.economy.{module}:{item}"))
