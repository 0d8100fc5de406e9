from datetime import UTC, datetime

from ruhroh_assets.sources.study_sources import Sources
from ruhroh_assets.sources.terms import clock as clock_source
from ruhroh_assets.study.settings import Study
from ruhroh_assets_tests.studies import MONTHS, table_study


def test_the_clock_ticks_only_at_boundaries(tmp_path):
    study = Study.open(table_study(tmp_path, windows=[*MONTHS, {"id": "all"}]))

    def clock(window, month, day):
        sources = Sources(study, datetime(2026, month, day, tzinfo=UTC))
        return clock_source.gather(sources, sources.window(window))

    days = [(7, 2), (7, 31), (8, 1), (8, 7), (8, 8), (12, 1)]
    digests = [clock("july", *day).digest for day in days]
    assert [digests.index(digest) for digest in digests] == [0, 0, 2, 2, 4, 4]
    assert clock("all", 12, 1).last_boundary == datetime(2026, 7, 20, tzinfo=UTC)
