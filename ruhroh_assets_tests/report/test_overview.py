import re
from datetime import date, timedelta

import pytest

from ruhroh_assets.core.faults import InputError
from ruhroh_assets.report.export import export
from ruhroh_assets.report.overview import overview_path, rebuild_overview, render_overview
from ruhroh_assets.report.start_page import Graph, render_start_page
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.studies import (
    MONTHS,
    compute,
    run_json,
    run_rows,
    table_study,
    write_settings,
)


def row(target="a", currency="USD", accepted=5, **costs):
    """A synthetic target, whose costs are by view, strongest first."""
    views = {view: {"per_accepted": amount} for view, amount in costs.items()}
    counts = {"target": target, "runs": 10, "accepted": accepted, "full_cost": None}
    return counts | {"currency": currency, "views": views, "cost_view": next(iter(costs), None)}


def day(number, *targets, **changes):
    name = str(date(2026, 1, 1) + timedelta(days=number))
    return {
        "window_id": name,
        "starts_at": f"{name}T00:00:00.000Z",
        "ends_at": None,
        "held_by": [],
        "checks": [],
        "targets": targets,
        "recommendations": [],
        "publishable": False,
        "decision": None,
    } | changes


def charts(page):
    """Each chart's title, with how many points each stretch of its lines joins, and its dots."""
    found = {}
    for title, body in re.findall(r"(?s)<figcaption>(.*?)</figcaption>(.*?)</figure>", page):
        lines, dots = (
            "".join(re.findall(f'"{kind}" d="(.*?)"', body)) for kind in ("line", "dots")
        )
        found[title] = [part.count("L") + 1 for part in lines.split("M")[1:]], dots.count("M")
    return found


def test_a_line_has_one_view_and_currency_and_a_gap_where_a_figure_is_withheld():
    rows = [row(billed="2"), row(billed="1", estimated="3"), row(), row(billed="2")]
    rows += [row(estimated="3"), row(currency="EUR", billed="2")]
    assert charts(render_overview([day(n, target) for n, target in enumerate(rows)])) == {
        "Billed cost per accepted outcome, EUR": ([], 1),
        "Billed cost per accepted outcome, USD": ([2], 3),
        "Estimated cost per accepted outcome, USD": ([], 2),
        "Pass rate": ([6], 6),
    }


def test_points_lie_on_the_axis_that_is_labelled():
    page = render_overview([day(0, row(billed="4")), day(1, row(billed="1"))])
    assert 'd="M157 10.0L367 152.5"' in page
    assert re.search(r'y="14.0"[^>]*>4<', page) and re.search(r'y="156.5"[^>]*>1<', page)


def test_failed_checks_and_signatures_that_hold_are_marked():
    signed = {"target": "a", "fired": ["stop"], "signed": "modify", "signature_holds": True}
    drift, unsigned = ({"name": name, "passed": False} for name in ("drift", "decision_ready"))
    page = render_overview(
        [
            day(0, row(), checks=[unsigned, drift | {"accepted_by": 1}], decision=signed),
            day(1, row(), checks=[drift], decision=signed | {"signature_holds": False}),
            day(2, held_by=["readable"]),
        ]
    )
    marks = re.findall(r'class="mark (\w+)" d="M([\d.]+) [^M"]+"', page)
    assert marks == [("signed", "122.0"), ("warning", "262.0"), ("error", "402.0")]
    assert "a: signed “modify”, but the evidence has changed since; a rule says stop" in page


def test_a_year_of_fifty_targets_has_a_row_for_each_and_a_link_to_every_window():
    targets = [row(f"<b>{number}", reported="1") for number in range(50)]
    page = render_overview([day(number, *targets) for number in range(365)])
    assert (page.count("<h2>&lt;b&gt;"), page.count("/report.html")) == (50, 365)
    assert len(page) < 10**6 and "<script" not in page and "http:" not in page


@pytest.mark.integration
def test_run_names_it_and_it_goes_with_the_second_window(tmp_path):
    study = table_study(tmp_path, run_rows("a", months=(6, 7), tasks=3), windows=MONTHS)
    page = study / run_json(study)["overview"]
    assert page == study / "evidence/index.html"
    links = set(re.findall(r'<a href="(.*?)"', first := page.read_text()))
    assert len(links) == 2 and all((page.parent / link).exists() for link in links)
    assert tmp_path.name not in first

    graph = Graph({"rebound": []}, {"rebound": "python"}, "", "")
    assert 'href="index.html"' in render_start_page(study, graph, None)

    page.write_text("mine")
    with pytest.raises(InputError, match="Move that file"):
        rebuild_overview(Sources(Study.open(study)))
    page.unlink()
    rebuild_overview(Sources(Study.open(study)))
    assert page.read_text() == first
    write_settings(study, windows=MONTHS[:1])
    rebuild_overview(Sources(Study.open(study)))
    assert (page.exists(), overview_path(study)) == (False, None)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"status": "only_one", "chosen": True, "clear": False}, "agent, with no rival"),
        ({"ever_clear": False}, "agent, but not clearly"),
        ({"benchmark": "tickets"}, "On tickets: agent"),
    ],
)
def test_advice_is_as_guarded_as_in_the_report(changes, said):
    choice = {"is_main": True, "target": "agent", "benchmark": None, "chosen": None} | changes
    assert said in render_overview([day(0, row(), recommendations=[choice]), day(1, row())])


def test_the_start_page_names_a_damaged_manifest(tmp_path):
    study = table_study(tmp_path, run_rows("a", tasks=3))
    export(Sources(Study.open(study)), compute(study, until="technical_outcomes"))
    (study / "store/windows/all.json").write_text("{")
    graph = Graph({"rebound": []}, {"rebound": "python"}, "", "")
    assert "all.json is damaged" in render_start_page(study, graph, None).replace(": is", " is")
