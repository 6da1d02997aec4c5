import json

import numpy as np
import pandas as pd
import pytest

from behaviour.protocols.load import parse_protocol
from behaviour.readers.inspection import inspect_file
from behaviour.tasks.reversal.measures import measures

BY_EVENT = """
[events]
start = 1
[trials]
choice = { left = 5, right = 50 }
omitted = { yes = 7 }
reward = { yes = 9 }
response_time = { start = 1, end = [5, 50] }
"""
# The session's end interrupts the last trial.
EVENTS = [(0, 1), (1.5, 5), (1.5, 9), (4, 1), (9, 7), (12, 1), (12.5, 50), (20, 1)]
TIMES, CODES = map(list, zip(*EVENTS, strict=True))
BY_TRIAL = '[trials]\nchoice = { column = "side", left = 0, right = 1 }\nreward = "paid"'
PARALLEL = 'encoding = "parallel"\narrays = { side = "A", paid = "B" }\n'


def protocol(layout, rest=BY_EVENT):
    return f'format = "medpc"\n[medpc]\n{layout}\n{rest}'


@pytest.mark.parametrize("per_row", [1, 5])
@pytest.mark.parametrize(
    ("layout", "variables"),
    [
        ('encoding = "time.code"\narray = "A"\ntick_s = 0.002',
         {"A": [t * 500 + c / 1000 for t, c in EVENTS] + [0] * 9}),
        ('encoding = "time.code"\narray = "A"\ntime_digits = 1\ncode_digits = 2',
         {"A": [t + c / 1000 for t, c in EVENTS]}),
        ('encoding = "code+time"\narray = "B"\nlength = "Z"',
         {"Z": 8, "B": [c * 10_000 + t for t, c in EVENTS] + [0] * 9}),
        ('encoding = "parallel"\narrays = { time = "D", code = "E" }\nfirst_index = 1',
         {"D": [0, *TIMES, -987.987, 3], "E": [0, *CODES, 0, 0]}),
        ('encoding = "records"\narray = "N"\nfields = ["code", "time"]',
         {"N": [v for t, c in EVENTS for v in (c, t)] + [0] * 3}),
    ],
    ids=["ticks", "tenths", "code+time", "parallel", "records"],
)  # fmt: skip
def test_each_encoding_gives_the_same_trials(read, medpc, layout, variables, per_row):
    sessions, trials, _ = read(medpc(per_row=per_row, **variables), protocol(layout))
    assert sessions["started"][0] == pd.Timestamp("2024-03-01 09:31:20")
    assert trials["choice"].fillna("-").tolist() == ["left", "-", "right"]
    assert trials["reward"].tolist() == [1, 0, 0]
    assert trials["response_time"].fillna(-1).tolist() == [1.5, -1, 0.5]


def test_true_zeros_are_told_from_padding_by_the_length_and_never_guessed(read, medpc):
    text = medpc(N=3, A=[1, 1, 0, 0, 0, 0], B=[1, 0, 0, 0, 0, 0])
    trials = read(text, protocol(PARALLEL + 'length = "N"', BY_TRIAL)).trials
    assert trials["choice"].tolist() == ["right", "right", "left"]
    assert "trials or padding" in read(text, protocol(PARALLEL, BY_TRIAL)).sessions["reason"][0]
    short = protocol(PARALLEL + 'length = "N"\nlength_offset = -2', BY_TRIAL)
    assert "`length` gives 1 values" in read(text, short).sessions["reason"][0]


def test_sessions_of_one_file_fail_alone_and_are_checked_against_their_counters(read, medpc):
    good = medpc(R=1, A=[1, 1], B=[1, 0], per_row=1)
    parts = [
        "File: C:\\MED-PC\\!2024\r\n",
        good + "\\a comment\r\n",
        good.replace("     1:", "     2:", 1),
        good.replace("1.000\r\nB", "1.0x0\r\nB"),
        medpc(R=2, A=[1, 1], B=[1, 0]),
        medpc(R=1, A=[1, 1], B=[1, 0], subject="0"),
        good[:-4],
    ]
    checked = protocol(PARALLEL, BY_TRIAL + '\n[totals]\nrewards = "R"')
    sessions = read("".join(parts), checked, name="!2024").sessions
    reasons = [
        "line 33: expected the row labelled 1",
        "found '1.0x0'",
        "'R' is 2",
        "no animal",
        "cut short",
    ]
    assert sessions["status"][0] == "ok"
    for expected, reason in zip(reasons, sessions["reason"][1:], strict=True):
        assert expected in reason


def test_dates_are_month_first_unless_the_protocol_says_otherwise(read, medpc):
    text, keys = medpc(date="03/01/2024", A=[1], B=[1]), protocol(PARALLEL, BY_TRIAL)
    assert read(text, keys, date_order="day-first").sessions["started"][0].month == 3
    assert read(text, 'date_order = "day-first"\n' + keys).sessions["started"][0].month == 1


def test_a_misnamed_event_is_not_taken_for_an_omission(read, medpc):
    keys = protocol('encoding = "parallel"\narrays = { time = "D", code = "E" }')
    sessions = read(medpc(D=TIMES, E=CODES), keys.replace("right = 50", "right = 6")).sessions
    assert "no choice and is not marked as an omission" in sessions["reason"][0]


def test_the_shipped_layout_of_records(read, medpc):
    trials = [(1, 5, 10)] * 7 + [(1, 7, 0), (1, 5, 20), (2, 6, 10)]
    values = [
        value
        for n, (better, *events) in enumerate(trials, 1)
        for step, event in enumerate(filter(None, (15, *events)))
        for value in (10 * n + step, n, better, event)
    ]
    text = medpc(program="PRL_test_80_20_fan", G=len(values), N=values + [0] * 30)
    found = read(text, "medpc-reversal-records").trials
    assert found["choice"].fillna("-").tolist() == ["left"] * 7 + ["-", "left", "left"]
    assert found["reward"].tolist() == [1] * 7 + [0, 0, 1]
    assert found["reversal"].tolist() == [0] * 8 + [1, 0]


def test_one_value_for_each_choice(read, medpc):
    keys = """[trials]
    correct = { column = "code", yes = [1, 2], no = [6, 7] }
    reward = { column = "code", yes = [1, 6], no = [2, 7] }
    first_side = "left"
    [reversal]
    correct = 2"""
    layout = 'encoding = "time.code"\narray = "A"\ntime_digits = 1\ncode_digits = 1'
    trials = read(medpc(A=[3.11, 8.42, 9.07, 12.96, 15.01, 0]), protocol(layout, keys)).trials
    assert trials["choice"].tolist() == ["left"] * 4 + ["right"]
    assert trials["reward"].tolist() == [1, 0, 0, 1, 1]


def real_events(path, layout):
    """Each session's (time in s, code) rows, and the file's contents."""
    contents = inspect_file(path)
    keys = parse_protocol(protocol(layout, BY_TRIAL))
    cells = contents.raw.rows(keys, np.arange(len(contents.raw.animals)))
    assert not contents.raw.problems and not cells.findings.problems
    rows = {"record": cells.record, "time": cells.numbers("time") * cells.tick_s}
    return pd.DataFrame(rows | {"code": cells.numbers("code")}), contents


def test_real_code_plus_time(data):
    path = data / "medpc-multi-subject" / "medpc_data_example"
    events, contents = real_events(path, 'encoding = "code+time"\narray = "B"\nlength = "Z"')
    sessions, counts = contents.sessions(), pd.crosstab(events["record"], events["code"])
    assert sessions["animal"].tolist() == ["C6_01", "C6_02", "C6_03", "C6_04"]
    assert set(sessions["started"].dt.strftime("%F")) == {"2023-06-11"}
    assert [len(contents.raw.columns(record)["B"].index) for record in range(4)] == [9976] * 4
    assert counts.sum(axis=1).tolist() == [385, 707, 759, 655]
    assert counts[1].tolist() == [68, 131, 96, 14] == [int(h["F"]) for h in contents.raw.headers]
    assert counts[2].tolist() == [1, 8, 11, 1] == [int(h["G"]) for h in contents.raw.headers]
    assert counts[3].tolist() == counts[4].tolist() == [58, 184, 226, 220]
    assert (counts[[5, 6, 7, 8, 11, 12, 13, 14]] == 25).all(axis=None)


def test_real_time_dot_code(data):
    layout = 'encoding = "time.code"\narray = "A"\nlength = "Y"\ntick_s = 0.002'
    events, contents = real_events(data / "medpc-time-event" / "ExampleFile2", layout)
    assert (len(contents.raw.columns(0)["A"].index), len(events)) == (9901, 1800)
    counts = {1: 1127, 11: 113, 21: 117, 12: 208, 22: 211, 50: 6, 51: 6, 52: 12}
    assert events["code"].value_counts().to_dict() == counts


def test_real_paired_arrays(data):
    layout = 'encoding = "parallel"\narrays = { time = "D", code = "E" }\ntick_s = 0.01'
    events, _ = real_events(data / "medpc-paired-arrays" / "example_rat_multipellet", layout)
    assert (len(events), events["time"][0]) == (2064, 0)
    assert events["code"].value_counts()[[2, 4, 6, 16]].tolist() == [81, 18, 153, 1012]
    assert events.query("code == 100")["time"].item() == pytest.approx(3720.35)


def test_real_files_with_one_value_a_row(data):
    latencies = inspect_file(data / "medpc-one-column" / "R1_LAT_COUNT_5").raw.columns(0)["H"]
    assert (len(latencies.index), latencies.texts()[:3]) == (154, ["0.99", "0.1", "7.2"])
    arrays = inspect_file(data / "medpc-one-column" / "SC_COUNT_RESP_1").raw.columns(0)
    sizes = {name: len(array.index) for name, array in arrays.items()}
    assert sizes == {"B": 5, "C": 5, "F": 3, "P": 2262, "R": 2100}


@pytest.mark.parametrize(
    ("rat", "correct", "incorrect", "events"),
    [
        ("LSDB09", [10, 8, 10, 7], [0, 20, 17, 28], 18650),
        ("LSDB04", [9, 9, 2], [1, 77, 2], 19609),
        ("LSDB05", [10, 2], [0, 88], 17460),
        ("LSDB20", [7, 11, 7, 12, 5], [3, 19, 4, 14, 18], 10683),
    ],
)
def test_real_arrays_for_each_block(data, read, rat, correct, incorrect, events):
    folder = data / "medpc-rat-rule-reversal"
    (path,) = folder.glob(f"*{rat}.txt")
    first = pd.read_csv(folder / "rat_metadata.csv", index_col=0)["presses_first_block"][rat]
    letters = json.dumps(list("IJKLMNOP"["IJK".index(first) :]))
    layout = f'encoding = "blocks"\nblocks = {letters}\nlength = ["R", "S"]\nfirst_index = 1'
    keys = """[trials]
    correct = "value"
    block = "block"
    first_side = "left"
    [totals]
    correct = "R"
    incorrect = "S"
    """
    sessions, trials, _ = read(path.read_bytes(), protocol(layout, keys))
    assert (sessions["reason"][0], len(trials)) == ("", 100)
    assert trials.groupby("block")["correct"].sum().tolist() == correct
    assert (1 - trials["correct"]).groupby(trials["block"]).sum().tolist() == incorrect
    assert len(inspect_file(path).raw.columns(0)["E"].index) == events
    if authors := {"LSDB09": (28, 0.286), "LSDB04": (86, 0.105)}.get(rat):
        second = (
            measures(trials.assign(session_id=rat))
            .query("block == 2")
            .set_index("measure")["value"]
        )
        assert (second["trials_to_criterion"], round(second["proportion_correct"], 3)) == authors
        listed = pd.read_csv(folder / "231213_individual_trials.csv", index_col=0)["trials_toR"][
            rat
        ]
        assert trials.query("block == 2")["correct"].tolist() == json.loads(listed)


TWO_LEVERS = """encoding = "parallel"
arrays = { better = "B", paid = "C", lever = "D", opened = "E", pressed = "F" }
first_index = 1
length = %s
[trials]
choice = { column = "lever", left = 0, right = 1 }
correct_side = { column = "better", left = 1, right = 2 }
reward = "paid"
"""
TIMED = 'response_time = { start = "opened", end = "pressed" }\n'


def five_trials(medpc, pressed=(3, 13, 24, 32, 0), **changes):
    """The fifth was started, and has a press only if `pressed` gives it a time."""
    arrays = {"B": [1] * 5, "C": [1, 1, 0, 1, 0], "D": [0, 0, 1, 0, 0], "E": [1, 11, 21, 31, 41]}
    arrays |= {"F": list(pressed)} | changes
    return medpc(N=5, P=3, U=1, **{name: [0, *values, 0, 0] for name, values in arrays.items()})


@pytest.mark.parametrize("length", ['"N"', '["P", "U"]'], ids=["started", "completed"])
@pytest.mark.parametrize("timed", [TIMED, ""], ids=["timed", "untimed"])
@pytest.mark.parametrize("left", [0, 1])
def test_a_trial_that_the_clock_cut_off_is_no_choice(read, medpc, length, timed, left):
    keys = (TWO_LEVERS % length).replace(
        "left = 0, right = 1", f"left = {left}, right = {left + 1}"
    )
    text = five_trials(medpc, D=[left, left, left + 1, left, 0])
    found = read(text, protocol(keys + timed, '[totals]\nrewards = "P"\ntrials = "N"'))
    assert found.trials["choice"].tolist() == ["left", "left", "right", "left"]
    assert found.notes[0].endswith("cut off, which are left out: 1.")


@pytest.mark.parametrize("timed", [TIMED, ""], ids=["timed", "untimed"])
def test_a_last_unrewarded_left_press_is_kept(read, medpc, timed):
    found = read(five_trials(medpc, (3, 13, 24, 32, 44)), protocol(TWO_LEVERS % '"N"' + timed, ""))
    assert (len(found.trials), found.notes) == (5, ())


def test_a_length_that_leaves_out_a_press_is_refused(read, medpc):
    keys = protocol(TWO_LEVERS % '["P", "U"]' + TIMED, "")
    sessions = read(five_trials(medpc, (3, 13, 24, 32, 44)), keys).sessions
    assert "`length` gives 4 values" in sessions["reason"][0]


def test_a_trial_with_no_press_in_mid_session_is_not_a_left_choice(read, medpc):
    text = five_trials(medpc, (3, 0, 24, 32, 44), C=[1, 0, 0, 1, 0])
    keys = protocol(TWO_LEVERS % '"N"' + TIMED, "")
    advice = 'omitted = { column = "pressed", yes = 0 }'
    assert "trial 2 has no time" in (reason := read(text, keys).sessions["reason"][0])
    assert advice in reason
    assert read(text, keys + advice).trials["choice"].isna().tolist() == [0, 1, 0, 0, 0]


def test_arrays_that_no_protocol_names_are_listed(read, medpc):
    text = five_trials(medpc, V=[7], W=[0])
    assert read(text, protocol(TWO_LEVERS % '"N"', "")).unused_columns == ("array V",)


def test_a_files_name_does_not_merge_its_animals(read, medpc):
    text = medpc("R1", A=[1], B=[1]) + medpc("R2", A=[1], B=[1])
    keys = protocol(PARALLEL, BY_TRIAL + '\n[session]\nanimal_in_file_name = ".+"')
    assert read(text, keys).sessions["reason"].str.contains("all one ID").all()


def test_a_protocol_that_reads_nothing_does_not_turn_the_dates_round(read, medpc):
    keys = protocol(PARALLEL, BY_TRIAL)
    other = 'programs = "Other"\ndate_order = "day-first"\n' + keys
    assert read(medpc(A=[1], B=[1]), other, keys).sessions["started"][0].month == 3


@pytest.mark.parametrize("length", ['"N"', '["P", "U"]'], ids=["started", "completed"])
def test_the_unfinished_trial_shows_a_reversal_that_the_last_choice_earned(read, medpc, length):
    found = read(five_trials(medpc, B=[1, 1, 1, 1, 2]), protocol(TWO_LEVERS % length + TIMED, ""))
    assert found.trials["reversal"].tolist() == [0, 0, 0, 1]
