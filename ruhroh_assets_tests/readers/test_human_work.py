import json
from datetime import UTC, datetime

import openpyxl
import pytest
from pydantic import ValidationError

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.human.ledger import LogScope, WorkEvent
from ruhroh_assets.readers.base import SourceFile, Unit
from ruhroh_assets.readers.human_work import HumanWorkReader, HumanWorkSettings
from ruhroh_assets_tests.decision.samples import ruhroh_ledger
from ruhroh_assets_tests.support import FIXTURES

SHEET = FIXTURES / "human" / "human-work.csv"
JULY_2 = datetime(2026, 7, 2, tzinfo=UTC)


def source(path):
    return SourceFile(path, "log", path.name)


def settings(**options):
    return HumanWorkSettings.model_validate({"path": "log", "format": "ledger"} | options)


def read(path, **options):
    try:
        return list(HumanWorkReader().read(Unit(source(path)), settings(**options)))
    except InputError as error:
        return list(error.faults)


def work(items):
    assert not [item for item in items if isinstance(item, Fault)]
    return [(e.kind, e.started_at, e.minutes) for e in items if isinstance(e, WorkEvent)]


@pytest.fixture
def log(tmp_path):
    def write(text, name="log.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_the_fixture_gives_every_kind_and_no_name_or_note():
    items = read(SHEET)
    assert len({kind for kind, *_ in work(items)}) == 7
    assert sum(minutes for *_, minutes in work(items)) == 210.5
    assert "Synthetic" not in repr(items) and "on-call" not in repr(items)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Work in July\n\nDate;Type;Hours\n02.07.2026;REWORK;1,5\n;;\n", {}),
        ("Start,End,Activity\n2026-07-02 00:00,2026-07-02 01:30,Rework\n", {}),
        ("Date,End,Kind,Minutes\n2026-07-02,10:30,rework,90\n", {}),
        ("Date,Kind,Duration\n2026-07-02,rework,1:30\n", {}),
        ("Date,Kind,Duration\n2026-07-02,rework,1h30\n", {}),
        ("Date,Kind,Duration (s)\n2026-07-02,rework,5400\n", {}),
        ("Date,Kind,Hours\n2026-07-02,rework,1:30\n", {}),
        ("Date,Kind,Duration (mm:ss)\n2026-07-02,rework,90:00\n", {}),
        ("Date,Kind,Time\n2026-07-02,rework,1:30\n", {"columns": {"hours": "Time"}}),
        ("Date,Kind,Hours,Effort\n2026-07-02,rework,90 min,high\n", {}),
        ("Date,Kind,Minutes\n2026-07-02,rework,1:30:00\n", {}),
        ("Date,Kind,Minutes\n2026-07-02,rework,1.5 h\nWeek total,,90\n", {}),
        ("date,kind,Work (h)\n2026-07-02,rework,1.5\n", {"columns": {"minutes": "Work (h)"}}),
        ("date,kind,hours,minutes\n2026-07-02,rework,1.5,90\n", {}),
        ("Day,Category,Time spent (h)\n2026-07-02,rework,1.5\n", {}),
        ("Day,Category,Minutes spent\n2026-07-02,rework,90\n", {}),
        (
            "date,kind,spent\n02/07/2026,Bug fix,90\n",
            {"date_order": "dmy", "kinds": {"bug-fix": "rework"}, "columns": {"minutes": "spent"}},
        ),
    ],
)
def test_sheets_as_people_keep_them(log, text, options):
    assert work(read(log(text), **options)) == [("rework", JULY_2, 90)]


@pytest.mark.parametrize(("start", "end", "hour"), [("9:00", "10:30", 9), ("11 pm", "0:30", 23)])
def test_times_of_day_beside_a_date(log, start, end, hour):
    items = read(log(f"Date,Start,End,Kind\n2026-07-02,{start},{end},rework\n"))
    assert work(items) == [("rework", JULY_2.replace(hour=hour), 90)]


def test_dates_alone_give_no_minutes(log):
    items = read(log("start,end,kind\n2026-07-02,2026-07-02,rework\n"))
    assert work(items) == [("rework", JULY_2, None)]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Date", "Kind", "Minutes"])
    book.active.append([JULY_2.date(), "Passive-oversight", 7])
    book.save(tmp_path / "log.xlsx")
    assert work(read(tmp_path / "log.xlsx")) == [("passive_oversight", JULY_2, 7)]


def test_blank_minutes_stay_missing(log):
    assert work(read(log("date,kind,minutes\n2026-07-02,approval,\n"))) == [
        ("approval", JULY_2, None)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,kind,minutes\n2026-07-02,PRIVATE,5\n", "row 2, column kind: is not a kind"),
        ("date,kind,minutes\n2026-07-02,rework,-5\n", "row 2, column minutes: is not between"),
        ("date,kind,minutes\n2026-07-02,rework,PRIVATE\n", "row 2, column minutes"),
        ("date,kind,minutes\n01/02/2026,rework,5\n", "date_order"),
        ("date,kind,duration\n2026-07-02,rework,5\n", "columns: {minutes: THEIR_HEADER}"),
        ("date,kind,minutes\n2026-07-02,rework,1:30\n", "or minutes and seconds"),
        ("date,type,activity,minutes\n2026-07-02,PRIVATE,rework,1\n", "{kind: activity}"),
        ("date,kind,hours,minutes\n2026-07-02,rework,1,30\n", "differs from the row's minutes"),
        ("start,end,kind\n2026-07-02,2026-07-01,rework\n", "is before the start"),
    ],
)
def test_a_fault_names_the_place_and_quotes_no_text(log, text, message):
    items = read(log(text))
    (fault,) = [str(item) for item in items if not isinstance(item, LogScope)]
    assert message in fault and "PRIVATE" not in fault


def test_only_the_study_makes_a_sheet_complete(log):
    empty = log("date,kind,minutes\n")
    assert [scope.complete for scope in read(empty)] == [False]
    (scope,) = read(empty, complete={"start": "2026-07-02", "end": "2026-08-08"})
    assert (scope.complete, scope.covers_from) == (True, JULY_2)
    with pytest.raises(ValidationError, match="must be a period"):
        settings(complete="true")


def test_ruhrohs_ledger_states_its_own_coverage(log):
    scope, event = read(FIXTURES / "human" / "intervention-ledger.json")
    assert (scope.complete, scope.verification) == (True, "independently_verified")
    assert event.started_at == datetime(2026, 7, 6, 7, tzinfo=UTC)
    assert "Synthetic" not in repr(event) and "watch-1" not in repr(event)
    broken = ruhroh_ledger()
    broken["events"][0]["kind"] = "PRIVATE"
    (fault,) = map(str, read(log(json.dumps(broken), "log.json")))
    assert "events[0].kind" in fault and "PRIVATE" not in fault


def test_recognition(log):
    recognise = HumanWorkReader().recognise
    assert [recognise(source(path)) for path in (FIXTURES / "human").iterdir()] == [{}, {}]
    assert recognise(source(log("date,type,hours,cost\n2026-07-02,gpu,3,12\n"))) is None
    for header in ("Start,End,Activity", "Date,Type,Duration"):
        assert recognise(source(log(header + "\n"))) == {}
    assert recognise(source(log("agent,task,category,status,start,end\n"))) is None
    assert recognise(source(log("{}", "other.json"))) is None
