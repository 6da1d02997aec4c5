import zipfile

import numpy as np
import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.protocols.load import load_protocol, parse_protocol
from behaviour.readers.file import read_file
from behaviour.readers.inspection import inspect_file
from behaviour.readers.sessions import read_files
from behaviour.tasks.reversal.measures import session_measures

BANDIT = """
format = "abet-events"
programs = "Bandit*"
[events]
start = "Show"
end = "Next trial"
[trials]
choice = { left = "L side touched, *", right = "R side touched, *" }
reward = { yes = "Feeder #1" }
correct_side = { column = "Better: Value at start", left = 1, right = 2 }
response_time = { start = "Show", end = "* side touched, *" }
[totals]
rewards = { field = "Feeder #1", extra = 1 }
trials = "_Trial_Counter: Value"
"""
EVENTS = [
    (0, "Variable", "Better", "Value", 1),
    (0, "Pulse Output", "Feeder #1"),
    (0, "Condition", "Show "),
    (1.5, "Condition", "L side touched, reward"),
    (1.5, "Pulse Output", "Feeder #1"),
    (2, "Variable", "Better", "Value", 2),
    (3, "Condition", "Next trial"),
    (4, "Condition", "R side touched, between trials"),
    (5, "Condition", "Show"),
    (5.25, "Condition", "L side touched, no reward"),
    (6, "Variable", "_Trial_Counter", "Value", 2),
    (7, "Condition", "Show"),
]
REPORT = """Schedule name,Schedule run date,Animal ID,End Summary - Trials (1),T - Hit (1),T - Hit (2),T - Hit (3),T - Side (1),T - Side (2),T - Side (3),Fast (1),Fast (2),Slow (1),Slow (2),Slow (3)
LD,4/29/2025 13:59,m1,3,1,0,1,8,8,11,1.5,2.5,-,9,-
LD,5/1/2025 13:59,m1,2,0,1,,8,8,,3.5,,7,-,
"""  # noqa: E501
BY_SERIES = """
format = "abet-report"
[report]
trials = "T - Hit"
per_correct = "Fast"
[trials]
correct = "T - Hit"
reward = "T - Hit"
correct_side = { column = "T - Side", left = 8, right = 11 }
response_time = ["Fast", "Slow"]
[totals]
trials = "End Summary - Trials (1)"
"""
PAIRWISE = """
format = "abet-events"
session = { animal_in_file_name = ".+" }
events = { start = "Display Images", end = "Next trial" }
[trials]
correct = { yes = "Correct", no = "Incorrect" }
choice = { column = "Touch Down Event: Position at Correct or Incorrect", left = 1, right = 2 }
correct_side = { column = "Correct_Grid_Position: Value at start", left = 1, right = 2 }
reward = { yes = "Feeder #1" }
correction = "Correction_Trial: Value at start"
[totals]
rewards = { field = "Feeder #1", extra = 1 }
"""


def as_xml(events):
    entries = "".join(
        f"<DataEntry><Time>{time}</Time><EventText>{kind} Event</EventText>"
        f"<EffectText>{item}</EffectText>"
        + (f"<Args><Arg><Name>{a[0]}</Name><Value>{a[1]}</Value></Arg></Args>" if a else "")
        + "</DataEntry>"
        for time, kind, item, *a in [*events, (999, "Schedule Shutdown", "")]
    )
    animal = "<SessionVariable><Name>Animal ID</Name><Value>007</Value></SessionVariable>"
    header = f"<Name>Bandit</Name><SessionVariables>{animal}</SessionVariables>"
    body = f"<SessionData>{header}</SessionData><DataEntries>{entries}</DataEntries>"
    return f"\ufeff<AbetSession>{body}</AbetSession>"


def as_dump(events):
    rows = [
        f'{n},{time},{kind} Event,"{item}",' + ",".join(map(str, a or ["", ""]))
        for n, (time, kind, item, *a) in enumerate([*events, (999, "Schedule Shutdown", "")])
    ]
    header = [
        "Schedule,Bandit",
        "Animal ID,007",
        "DAuto,DTime,DEventText,DEffectText,DText1,DValue1",
    ]
    return "\n".join([*header, *reversed(rows)]) + "\n"


@pytest.mark.parametrize("form", ["csv", "xml", "dump"])
def test_events_fold_into_trials(read, abet_events, form):
    export = {"csv": abet_events, "xml": as_xml, "dump": as_dump}[form]
    sessions, trials, _ = read(export(EVENTS), BANDIT)
    assert sessions.loc[0, ["animal", "reason"]].tolist() == ["007", ""]
    assert trials[["choice", "reward", "correct", "response_time"]].to_numpy().tolist() == [
        ["left", 1, 1, 1.5],
        ["left", 0, 0, 0.25],
    ]


def test_the_start_comes_from_the_one_field_that_ignores_the_locale(read, abet_events):
    assert read(abet_events(EVENTS)).sessions["started"][0] == pd.Timestamp("2024-01-03 09:00:02")


def test_events_that_stop_early_are_refused_unless_allowed(read, abet_events):
    text = abet_events(EVENTS, shutdown=False)
    assert "cut short" in read(text, BANDIT).sessions["reason"][0]
    assert (
        len(read(text, BANDIT.replace("[events]", "[events]\nallow_unfinished = true")).trials) == 2
    )


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (
            'yes = "Feeder #1"',
            'yes = "Feeder #2"',
            "'Feeder #1' is 2, but the decoded trials give 1",
        ),
        ("Better: Value", "Beter: Value", "'Beter' never happens"),
        ("Better: Value", "Better: Side", "has no value 'Side'"),
        ('end = "Next trial"', "", "both left and right"),
    ],
)
def test_a_wrong_protocol_for_events_fails_loudly(read, abet_events, old, new, reason):
    assert reason in read(abet_events(EVENTS), BANDIT.replace(old, new)).sessions["reason"][0]


def test_xml_entities_are_never_expanded(read):
    text = '<!DOCTYPE a [<!ENTITY name "Bandit">]>' + as_xml(EVENTS)[1:].replace("Bandit", "&name;")
    with pytest.raises(InputError, match="declares a DOCTYPE"):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [(as_xml(EVENTS)[:300], "cut short .*line 1"), ("<html></html>", "of the kind <html>")],
    ids=["truncated", "other"],
)
def test_other_xml_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def mangled_by_r(text):
    header, rest = text.split("\n", 1)
    return "".join(c if c.isalnum() or c == "," else "." for c in header) + "\n" + rest


def stacked(text):
    header, first, second = text.splitlines()
    wider = [header.replace("ID,", "ID,Weight,"), second.replace("m1,", "m1,20,")]
    return "\n".join([header, first, *wider, ""])


@pytest.mark.parametrize("change", [str, mangled_by_r, stacked, lambda t: t.replace(",", "\t")])
def test_a_report_with_both_kinds_of_latency(read, change):
    sessions, trials, _ = read(change(REPORT), BY_SERIES)
    assert sessions["started"].dt.strftime("%F").tolist() == ["2025-04-29", "2025-05-01"]
    assert trials["choice"].tolist() == ["left", "right", "right", "right", "left"]
    assert trials["response_time"].tolist() == [1.5, 9, 2.5, 7, 3.5]


def test_the_nth_latency_is_not_taken_for_the_nth_trial(read):
    sessions = read(REPORT, BY_SERIES.replace('per_correct = "Fast"', "")).sessions
    assert "'Fast' has 2 values for 3 trials" in sessions["reason"][0]


def test_a_report_in_xml(read):
    def markers(name, tag, *values):
        return "".join(f"<Marker><Name>{name}</Name><{tag}>{v}</{tag}></Marker>" for v in values)

    text = (
        "<LiEvent><SessionInformation><Information><Name>Animal ID</Name><Value>m1</Value>"
        "</Information></SessionInformation><MarkerData>"
        + markers("End Summary - Trials", "Results", 2)
        + markers("T - Hit", "Count", 0, 1)
        + markers("T - Side", "Results", 8, 8)
        + markers("Fast", "Duration", 3_500_000)
        + markers("Slow", "Duration", 7_000_000, "")
        + "</MarkerData></LiEvent>"
    )
    assert read(text, BY_SERIES).trials["response_time"].tolist() == [7, 3.5]


@pytest.mark.parametrize(
    ("name", "events", "last_s", "animal", "day", "counts"),
    [
        ("pd_session0.csv", 3439, 1144.265, "", "", {"Feeder #1": 31}),
        ("pd_session1.csv", 4111, 1508.905, "", "", {"Feeder #1": 30}),
        ("pd_session.xml", 3364, 1786.15, "gw142a300", "2015-10-01", {"Display Images": 41}),
        ("5choice_FullSessionOne.csv", 3398, 802.987, "11", "2014-10-03",
         {"Start Trial": 50, "Correct Response": 49, "Omission Error HL on": 1}),
        ("progressive_ratio_839.csv", 6683, 653.728, "61", "2016-10-06", {"Feeder #1": 9}),
        ("5choice_EmptySession.csv", 2, 0, "12", "2014-09-04", {}),
    ],
)  # fmt: skip
def test_real_events(data, name, events, last_s, animal, day, counts):
    contents = inspect_file(data / "abet-raw" / name)
    assert (contents.raw.sizes, contents.raw.animals, contents.raw.started[0][:10]) == (
        [events],
        [animal],
        day,
    )
    columns = contents.raw.columns(0)
    assert max(c.numbers(".").max() for key, c in columns.items() if ": " not in key) == last_s
    cells = contents.raw.rows(parse_protocol(PAIRWISE), np.array([0]))
    assert {key: int(cells.session_values(key, np.array([0]))[0]) for key in counts} == counts


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pd_session0.csv", (40, 30, 10, 30, 23)),
        ("pd_session1.csv", (53, 29, 24, 30, 15)),
        ("pd_session.xml", (41, 29, 12, 30, 22)),
    ],
)
def test_real_presentations_and_correction_trials(data, name, expected):
    trials = read_file(data / "abet-raw" / name, [parse_protocol(PAIRWISE)]).trials
    correct, first = trials["correct"], trials["correction"] == 0
    found = (len(trials), correct.sum(), (1 - correct).sum(), first.sum(), correct[first].sum())
    assert found == expected


@pytest.fixture(scope="module")
def location_report(data):
    return data / "abet-report-location-reversal" / "W LD Data 11.08 All_processed.csv"


def test_the_real_location_reversal_report(location_report):
    sessions, trials, _ = read_file(location_report, [load_protocol("abet-location-reversal")])
    assert (len(sessions), sessions["animal"].nunique(), sessions["program"].nunique()) == (
        739,
        19,
        9,
    )
    # "ok" includes the file's own trial count and percentage, and the place of every reversal.
    assert sessions["status"].value_counts().to_dict() == {"other_program": 547, "ok": 192}
    changes = (trials.groupby("record")["block"].max() - 1).sum()
    assert (len(trials), trials["correct"].sum(), changes) == (5697, 2724, 181)
    assert trials["response_time"].notna().all()


def test_reversals_equal_the_machines_own_count_in_190_sessions(location_report):
    sessions, trials, _ = read_files([location_report], [load_protocol("abet-location-reversal")])
    ours = sessions.join(session_measures(trials)["reversals"], on="session_id", how="inner")
    second = inspect_file(next(location_report.parent.glob("LDR 2025*")))
    counted = [
        float(h["End Summary - Times Criteria reached (1)"] or "nan") for h in second.raw.headers
    ]
    both = ours.merge(second.sessions().assign(machine=counted), on=["animal", "started"])
    assert (len(both), both["machine"].sum()) == (190, 182)
    assert (both["reversals"] == both["machine"]).all()
    changes = trials.groupby("session_id")["block"].max() - 1
    assert (both["machine"] != both["session_id"].map(changes)).sum() == 2


def test_a_wrong_reversal_rule_is_exposed_by_the_real_sides(location_report):
    protocol = load_protocol("abet-location-reversal")
    wrong = protocol.model_validate(protocol.model_dump() | {"reversal": {"correct": 8}})
    reasons = read_file(location_report, [wrong]).sessions["reason"]
    assert reasons.str.contains("Correct or remove the protocol's").sum() > 50


def test_the_real_stacked_report(data):
    contents = inspect_file(data / "abet-report-stacked" / "touchscreendata.csv")
    assert contents.raw.animals == [""] * 8
    assert len({tuple(header) for header in contents.raw.headers}) == 2
    assert contents.sessions()["started"][0] == pd.Timestamp("2023-12-04 10:57:57")


def test_the_real_report_in_xml(data):
    contents = inspect_file(data / "abet-report-xml" / "Test.xml")
    header, series = contents.raw.headers[0], contents.raw.columns(0)
    single = {key: value for key, value in header.items() if key.endswith("(1)")}
    markers = [*single.values(), *(text for column in series.values() for text in column.texts())]
    assert (contents.raw.animals, len(markers), markers.count("-")) == (["gt160a359"], 140, 2)
    assert sum(len(c.index) for name, c in series.items() if "Block" not in name) == 114
    assert single["End Summary - Trials Completed (1)"] == "36" and "83.333" in single.values()


@pytest.mark.parametrize("marked", [True, False], ids=["corrections marked", "unmarked"])
def test_an_image_that_changes_sides_gives_no_reversals(data, read, marked):
    keys = PAIRWISE.replace("correct_side =", "# ")
    keys = keys if marked else keys.replace("correction =", "# ")
    with zipfile.ZipFile(data / "abet-pairwise" / "sessions.zip") as archive:
        for row in pd.read_csv(data / "abet-pairwise" / "expected_sessions.csv").itertuples():
            trials = read(archive.read(row.file), keys).trials
            found = (len(trials), (trials["choice"] == "left").sum(), trials["correct"].sum())
            assert found == (row.responses, row.left, row.rewards)
            assert trials[["block", "reversal"]].isna().all(axis=None)


def test_two_series_of_one_name_are_not_told_apart_by_their_order(read):
    assert read(REPORT, BY_SERIES.replace('["Fast", "Slow"]', '"Slow"')).unused_columns == ("Fast",)
    sessions = read(REPORT.replace("Slow", "Fast"), BY_SERIES.replace(', "Slow"', "")).sessions
    assert "two series are named 'Fast'" in sessions["reason"][0]
