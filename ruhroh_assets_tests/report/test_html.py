import html
import re
import shutil

import pytest

from ruhroh_assets.analysis.comparisons.comparisons import Comparisons
from ruhroh_assets.analysis.recommendation.document import Recommendation
from ruhroh_assets.core.canonical import sha256
from ruhroh_assets.defs.assets import ASSETS
from ruhroh_assets.defs.window_asset import value_metadata
from ruhroh_assets.demo import ensure_demo
from ruhroh_assets.report.answer import answer_of
from ruhroh_assets.report.html import render_report, templates
from ruhroh_assets.report.views import view_of
from ruhroh_assets.review.open_items import open_items
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.review import signed
from ruhroh_assets_tests.servers import browser_page
from ruhroh_assets_tests.studies import MONTHS, compute, run_row, run_rows, table_study
from ruhroh_assets_tests.support import ROOT

pytestmark = pytest.mark.integration

HOSTILE = ("<img src=x onerror=alert(1)>", "=1+1", "a|b", "</svg><script>$x^2$")
SUITE = {"quality_floor": 0.3, "min_runs": 5, "objectives": ["cost", "tokens"]}


def page_of(study, state):
    return render_report(Sources(Study.open(study)), state)


def words(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page)).split())


def charts_of(state):
    return [chart for name in state.current for chart in view_of(name, state).charts]


def first_screen(page):
    return words(page.partition("<nav")[0])


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    study = ensure_demo(tmp_path_factory.mktemp("demo"))
    state = compute(study, "july")
    return study, state, page_of(study, state)


def test_the_first_screen_of_the_demo_has_the_answer(demo):
    shown = first_screen(demo[2])
    in_order = (
        "Use medium: at 8.00 USD a failure",
        "Cost against pass rate billed",
        "medium best choice 1,728 75% 2.64 USD",
        "small floor not cleared 384 21% 5.03 USD",
        "Costs are billed, and include failed runs and human time.",
        "the total rose from 2,478.86 USD to 3,088.31 USD",
        "small: billed cost per accepted outcome went from 1.95 USD to 4.79 USD.",
        "Decision on medium. No stop rule fired. It is not signed.",
        "The verdict on the switch",
        "Before you widen the route",
        "Break-even",
        "The parts of full cost",
    )
    assert sorted(in_order, key=shown.index) == list(in_order)
    assert "Break-even" not in words(demo[2].partition("<nav")[2])


def test_every_asset_has_a_section_and_every_figure_leads_to_its_hash(demo):
    _, state, page = demo
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert {*ASSETS, "reviews", "checklist", *re.findall(r'href="#([^"]+)"', page)} <= set(ids)
    homes = {path: stored for stored in state.current.values() for path in stored.hashes}
    figures = re.findall(r"(?s)<figure.*?</figure>", page)
    assert len(figures) == len(charts_of(state)) + 1 > 9  # and the first screen's
    for figure in figures:
        path = re.search(r'href="#artifact-([^"]+)"', figure)[1]
        listed = re.search(rf'id="artifact-{path}">.*?<code>(\w+)', page)[1]
        assert listed == sha256(homes[path].files[path])
    assert "An agent may weaken a test to pass it" in page and "Coverage by target" in page


def test_the_charts_hold_the_figures_of_their_artifacts(demo):
    state = demo[1]
    charts = {
        chart.title: {point.label: point for point in chart.points}
        for chart in [*charts_of(state), *answer_of(state).lead.charts]
    }
    gap = charts["From the estimate to the bill"]
    assert gap["Rounding"].x.value == pytest.approx(gap["Billed"].x.value)
    paired = charts["Billed cost per accepted outcome, against medium"]["medium-retry"]
    [pair] = (
        pair
        for pair in state.get(Comparisons).document.pairs
        if (pair.a, pair.b, pair.view) == ("medium", "medium-retry", "billed")
        and pair.metric == "cost_per_accepted_outcome"
    )
    assert paired.x.ends == pytest.approx([pair.lower, pair.estimate, pair.upper])
    drift = charts["Change in pass rate since june"]["small"]
    assert (drift.x.value, drift.mark) == (pytest.approx(100 * (79 - 193) / 384), "alert")
    cost = charts["Rebound by resource"]["Billed cost"]
    assert cost.x.value == pytest.approx(100 * (3088.31 / 2478.86 - 1), abs=0.05)
    field = charts["Cost against pass rate"]
    assert [point.mark for point in field.values()] == ["chosen", "solid", "apart"]
    assert field["small"].y.value == pytest.approx(100 * 79 / 384, abs=0.01)
    assert field["medium"].x.lower < field["medium"].x.value == pytest.approx(1.98, abs=0.005)


def test_the_ui_shows_the_same_answer_and_plots_the_cost(demo):
    state, lead = demo[1], answer_of(demo[1]).lead
    metadata = value_metadata(state.get(Recommendation), state)
    assert metadata["Summary"] == lead.headline
    assert metadata["Charts"].md_str.startswith("### Cost against pass rate")
    assert metadata["Charts"].md_str.count("data:image/svg+xml") == 3
    rows = [list(record.data.values()) for record in metadata["The answer"].records]
    assert rows == lead.table(3).rows
    costs = value_metadata(state.get(Comparisons), state)
    assert costs["Billed USD per accepted outcome: small"] == pytest.approx(4.79, abs=0.005)


def test_a_fired_stop_rule_is_the_next_thing_to_do(demo, tmp_path):
    study = shutil.copytree(demo[0], tmp_path / "study")
    settings = study / "study.yaml"
    settings.write_text(re.sub(r"above: [\d.]+", "above: 0.10", settings.read_text(), count=1))
    found = answer_of(compute(study, "june"))
    assert any(item.alert and "A rule says modify" in item.text for item in found.standing)
    assert found.next_step.why.endswith("cost_per_accepted_outcome is above 0.1 USD.")


def test_hostile_names_stay_text_and_the_bytes_repeat(tmp_path):
    rows, pages = run_rows(HOSTILE, (6, 7)), []
    windows = [MONTHS[0], MONTHS[1] | {"baseline": "june"}]
    for folder in ("one", "two"):
        study = table_study(tmp_path / folder, rows, windows=windows)
        pages.append(page_of(study, compute(study, "july")))
    assert pages[0] == pages[1]
    assert "<img" not in pages[0] and "<script" not in pages[0]
    assert pages[0].count("<svg") == pages[0].count("</svg>") > 5
    assert all(name in first_screen(pages[0]) for name in HOSTILE)


def test_a_missing_cost_gives_a_range_and_its_remedy(tmp_path):
    gap = run_row("b", 40, cost="", currency="", cost_basis="", input_tokens="", output_tokens="")
    study = table_study(tmp_path, [*run_rows(), run_row("a", 40), gap])
    shown = first_screen(page_of(study, compute(study)))
    assert "13 85% 0.246 to 0.270 USD" in shown
    assert "No exact cost for b: some runs have no complete cost. Record the cost" in shown


def test_the_open_items_are_listed_and_the_first_is_the_next_step(tmp_path):
    study = table_study(tmp_path)
    state = compute(study)
    first, *others = open_items(state)
    assert answer_of(state).next_step.what == first.remedy
    listed = html.unescape(page_of(study, state).partition('<section id="open"')[2])
    assert others and all(item.lines in listed for item in [first, *others])


def test_a_frontier_on_estimates_is_withheld_with_the_reason_in_its_place(tmp_path):
    rows = [row | {"cost_basis": "estimated"} for row in run_rows()]
    study = table_study(tmp_path, rows, suite=SUITE)
    section = page_of(study, compute(study)).partition('<section id="outcome_frontier"')[2]
    figure = words(section.partition("</figure>")[0])
    assert "for 2 of 2 targets, not every run has a billed or metered cost. Record what" in figure
    assert "`" not in figure


def test_the_frontier_is_shown_once_where_cost_is_no_objective(tmp_path):
    study = table_study(tmp_path, suite=SUITE | {"objectives": ["tokens"]})
    page = page_of(study, compute(study))
    assert "Frontier on" not in words(page) and "Frontier: tokens" in page


def test_a_lapsed_signature_says_on_the_first_screen_what_changed(tmp_path):
    study = signed.ready_study(tmp_path)
    state = signed.sign(study, signed.run(study), signed.new_key(tmp_path, "owner"))
    assert answer_of(state).standing[0].text.endswith('Signed "continue" on 2026-09-01.')
    runs = study / "runs.csv"
    runs.write_text(runs.read_text().replace(",9100,", ",9101,"))
    found = answer_of(signed.run(study))
    assert found.standing[0].alert and "but the evidence has changed" in found.standing[0].text
    assert "sources/table/runs.csv" in found.standing[0].text


def test_a_blocked_window_shows_its_check_and_no_figure(tmp_path):
    study = table_study(tmp_path, [*run_rows(), run_row("a", 1, cost="9")])
    page = page_of(study, state := compute(study))
    [(_, verdict)] = (result for result in state.verdicts if result[1].blocks)
    assert "blocked by the consistent check" in first_screen(page)
    assert "USD" not in first_screen(page)
    assert answer_of(state).next_step.what == verdict.remedies[0] and "<svg" not in page


@pytest.mark.parametrize(
    ("section", "file", "form", "said"),
    [
        ("bills", "bills/synthetic-focus.csv", "focus", "bill rows"),
        ("human_work", "human/human-work.csv", "ledger", "events of human work"),
    ],
)
def test_a_window_without_runs_leads_with_what_it_has(tmp_path, section, file, form, said):
    source = {"path": str(ROOT / "fixtures" / file), "format": form}
    study = table_study(tmp_path, runs=[], **{section: [source]})
    page = page_of(study, compute(study))
    assert said in words(page.partition("</h2>")[0]) and "Add runs" in first_screen(page)
    assert '<section id="outcome_frontier" class="part one-line">' in page


@pytest.mark.slow
def test_the_demo_opens_offline_fits_a_phone_and_prints_whole(demo, tmp_path):
    (report := tmp_path / "report.html").write_text(demo[2], encoding="utf-8")
    requests, errors = [], []
    with browser_page(1280, 800) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(report.as_uri(), wait_until="networkidle")
        box = page.locator(".answer").bounding_box()
        assert box["y"] + box["height"] < 800
        page.locator("figure .source").first.click()
        assert page.locator(":target code").is_visible()
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("table:visible").count() < page.locator("table").count()
        page.emulate_media(media="print")
        assert page.locator("table:visible").count() == page.locator("table").count()
    assert (requests, errors) == ([report.as_uri()], [])


@pytest.mark.slow
def test_the_answer_for_fifty_targets_fits_one_screen(tmp_path):
    names = [*HOSTILE, *(f"some-organisation/agent-{n}" for n in range(46))]
    windows = [MONTHS[0], MONTHS[1] | {"baseline": "june"}]
    study = table_study(tmp_path, run_rows(names, (6, 7)), windows=windows, suite=SUITE)
    (report := tmp_path / "report.html").write_text(page_of(study, compute(study, "july")), "utf-8")
    with browser_page(1280, 800) as page:
        page.goto(report.as_uri())
        box = page.locator(".next .what").bounding_box()
        assert box["y"] + box["height"] < 800
        assert page.locator("img, script").count() == 0
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_name_cannot_reorder_the_text_after_it():
    page = templates().from_string("{{ name }} {{ name | prose }}")
    assert page.render(name="a\u202eb\x1b<") == "a b &lt; a b &lt;"
