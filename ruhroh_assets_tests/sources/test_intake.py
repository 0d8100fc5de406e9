import pytest

from ruhroh_assets.sources.intake import intakes
from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.focus_bills import charge
from ruhroh_assets_tests.studies import write_csv, write_settings

WORK = {"started_at": "2026-06-02T10:00:00Z", "kind": "correction", "minutes": 5}
COST = {
    "start_time": 1780358400,
    "end_time": 1780444800,
    "amount_value": 1,
    "amount_currency": "usd",
}


@pytest.mark.parametrize(
    ("section", "name", "row"),
    [("human_work", "ledger", WORK), ("bills", "focus", charge(1)), ("bills", "openai", COST)],
)
def test_what_is_known_about_a_file_is_not_one_of_its_rows(tmp_path, section, name, row):
    write_csv(tmp_path / "rows.csv", [row])
    write_settings(tmp_path, runs=[], **{section: [{"path": "rows.csv", "format": name}]})
    [counts] = (source.wire() for source in intakes(Sources(Study.open(tmp_path))))
    assert (counts["read"], counts["counted"]) == (1, 1)
