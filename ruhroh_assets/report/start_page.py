"""The page that `ui` opens on, and the loopback server for it and the reports."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from ruhroh_assets.core.faults import ERRORS, InputError
from ruhroh_assets.report.html import templates
from ruhroh_assets.report.overview import overview_path
from ruhroh_assets.store.listing import Listing, exported_listings
from ruhroh_assets.store.store import Store
from ruhroh_assets.study.disk import EXPORT, read_if_there
from ruhroh_assets.study.settings import Study

HOST = "127.0.0.1"  # neither this server nor Dagster's has a login
_HTML = "text/html; charset=utf-8"
_ROW_HEIGHT = 74
_Status = Literal["computed", "warning", "failed", "blocked", "withheld", "not computed"]


@dataclass(frozen=True)
class Graph:
    """The study's assets, and where Dagster shows them."""

    lineage: Mapping[str, Sequence[str]]  # each asset's inputs, upstream assets first
    kinds: Mapping[str, str]
    dagster_url: str
    lineage_path: str  # of Dagster's own drawing


@dataclass(frozen=True)
class _Node:
    name: str
    kind: str
    status: _Status
    column: int
    y: float  # of its middle
    parents: list[str]  # without those that another parent reads, directly or not


def _status(name: str, listing: Listing | None) -> _Status:
    if not listing:
        return "not computed"
    failed = {
        check["name"]
        for check in listing["checks"]
        if check["asset"] == name and not check["passed"] and not check.get("accepted_by")
    }
    if failed:
        return "failed" if failed.intersection(ERRORS) else "warning"
    if name in listing["not_computed"]:
        return "blocked" if listing["held_by"] else "not computed"
    has_files = any(artifact["asset"] == name for artifact in listing["artifacts"])
    return "withheld" if name == "public_bundle" and not has_files else "computed"


def _nodes(graph: Graph, listing: Listing | None) -> dict[str, _Node]:
    """Place each asset one column to the right of its last input, with the columns centred."""
    columns: dict[str, int] = {}
    for name, inputs in graph.lineage.items():
        columns[name] = 1 + max((columns.get(parent, -1) for parent in inputs), default=-1)
    sizes, placed, nodes = Counter(columns.values()), Counter[int](), {}
    ancestors: dict[str, set[str]] = {}
    for name, column in columns.items():
        parents = [parent for parent in graph.lineage[name] if parent in columns]
        implied = {ancestor for parent in parents for ancestor in ancestors[parent]}
        ancestors[name] = implied.union(parents)
        drawn = [parent for parent in parents if parent not in implied]
        row = placed[column] + (max(sizes.values()) - sizes[column]) / 2
        placed[column] += 1
        y = (row + 0.5) * _ROW_HEIGHT
        nodes[name] = _Node(name, graph.kinds[name], _status(name, listing), column, y, drawn)
    return nodes


def render_start_page(folder: Path, graph: Graph, window_id: str | None) -> str:
    """Return the page for a window: by default the last one that fails, or else the last one."""
    listings = {listing["window_id"]: listing for listing in exported_listings(folder)}
    error = None
    try:
        Study.open(folder)
        store = Store(folder)
        for name in listings:
            store.manifest(name)
    except InputError as mistake:
        error = str(mistake)
    failing = [name for name, listing in listings.items() if listing["held_by"]]
    shown = listings.get(window_id or next(reversed(failing or listings), ""))
    nodes = _nodes(graph, shown)
    inputs = dict.fromkeys(name for names in graph.lineage.values() for name in names)
    checks = shown["checks"] if shown else []
    page = templates().get_template("start.html")
    return page.render(
        study=folder.name,
        graph=graph,
        error=error,
        listings=listings,
        has_overview=bool(overview_path(folder)),
        window=shown and shown["window_id"],
        errors=[check for check in checks if not check["passed"] and check["name"] in ERRORS],
        nodes=nodes,
        sources=[name for name in inputs if name not in nodes],
        columns=1 + max(node.column for node in nodes.values()),
        height=max(node.y for node in nodes.values()) + _ROW_HEIGHT / 2,
    )


def _exported_file(exports: Path, path: str) -> tuple[bytes, str] | None:
    """Return the bytes and media type of a file below `exports`, hidden ones apart."""
    parts = path.split("/")
    if any(not part or part.startswith(".") or "\\" in part or "\0" in part for part in parts):
        return None
    file = exports.joinpath(*parts)
    if not file.is_file() or (content := read_if_there(file)) is None:
        return None
    kinds = {".html": _HTML, ".json": "application/json"}
    return content, kinds.get(file.suffix, "application/octet-stream")


@contextlib.contextmanager
def serving_reports(study_folder: Path, start_page: Callable[[str | None], str]) -> Iterator[str]:
    """Serve `evidence/` and a window's start page in a thread, and yield the address."""

    def content(address: str) -> tuple[bytes, str] | None:
        url = urlsplit(address)
        if url.path == "/":
            return start_page(dict(parse_qsl(url.query)).get("window")).encode(), _HTML
        return _exported_file(study_folder / EXPORT, unquote(url.path).removeprefix("/"))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Another host name means a web page that has pointed its own name at this machine.
            is_local = self.headers.get("Host", "").rpartition(":")[0] in (HOST, "localhost")
            if not is_local or not (found := content(self.path)):
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", found[1])
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(found[0])

        def log_message(self, format: str, *args: object) -> None:
            """Keep requests out of the terminal."""

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/"
        finally:
            server.shutdown()
