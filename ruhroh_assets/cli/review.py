"""`review`: make one and show what it changed, or list them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import typer

from ruhroh_assets.cli.brief import show_brief
from ruhroh_assets.cli.run import computed_windows
from ruhroh_assets.cli.show import show_table
from ruhroh_assets.cli.terminal import print_json, say
from ruhroh_assets.core.faults import Refused
from ruhroh_assets.defs.jobs import apply_review
from ruhroh_assets.report.source_tables import reviews_table
from ruhroh_assets.report.window_json import fatal_by_window, window_json
from ruhroh_assets.review.record import Request
from ruhroh_assets.sources.reviews import read_reviews
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.store.state import WindowState
from ruhroh_assets.study.settings import Study
from ruhroh_assets.technical.reviews import DEFAULT_ROLE, Action, Standing, standings_of

_WRONG_USAGE = 2


def _run_window(sources: Sources, window_id: str) -> WindowState:
    return computed_windows(sources, window_id)[0]


def _list(folder: Path, window_id: str | None, as_json: bool) -> None:
    """List the reviews. Windows are brought up to date first, so that a lapsed one shows so."""
    sources = Sources(Study.open(folder))
    reviews = read_reviews(sources.study.folder)
    wanted = [sources.window(window_id).id] if window_id else [r.window for r in reviews]
    standings: list[Standing] = []
    for name in dict.fromkeys(wanted):
        entries = [review for review in reviews if review.window == name]
        current = entries and name in sources.windows
        standings += _run_window(sources, name).standings if current else standings_of(entries, {})
    standings.sort(key=lambda standing: standing.review.id)
    if as_json:
        print_json({"reviews": [standing.wire() for standing in standings]})
    elif standings:
        show_table(reviews_table(standings))
    else:
        say("There are no reviews.")


def _make(folder: Path, request: Request, as_json: bool) -> None:
    done = apply_review(lambda: Sources(Study.open(folder)), request, _run_window)
    if as_json:
        reviews = [standing.wire() for standing in done.standings]
        windows = {done.state.window.id: window_json(done.state)}
        held_by = fatal_by_window([done.state], ())
        print_json({"reviews": reviews, "windows": windows, "held_by": held_by})
        return
    show_brief(done.sources, [done.state])
    say()
    for standing in done.standings:
        say(standing.sentence, "bold yellow" if standing.warning else "bold")


def review_study(
    folder: Path,
    window_id: str | None,
    asked: Mapping[Action, Sequence[str] | None],
    *,
    reason: str,
    role: str | None,
    listing: bool,
    as_json: bool,
) -> None:
    """Make the one review that the options ask for, or list them all."""
    chosen = [(action, tuple(subjects)) for action, subjects in asked.items() if subjects]
    try:
        if len(chosen) + listing != 1:
            raise Refused(f"Give exactly one of {', '.join(f'--{a}' for a in asked)} or --list.")
        if listing:
            _list(folder, window_id, as_json)
        else:
            role = DEFAULT_ROLE if role is None else role
            _make(folder, Request(window_id, *chosen[0], reason, role), as_json)
    except Refused as error:
        # Not in Typer's box, which would break the names that it lists across lines.
        say(f"{error} Nothing was recorded.", "red", errors=True)
        if as_json:
            print_json({"errors": [str(error)]})
        raise typer.Exit(_WRONG_USAGE) from None
