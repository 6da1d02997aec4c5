"""Every column of a trial table is used, listed as unused, or stops the read."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from behaviour.errors import InputError

OWN = '[session]\nanimal = "animal"\n%s\n[trials]\nchoice = "choice"\nreward = "reward"\n'
DAY = np.repeat([1, 2, 3], 30)
TRIAL = np.tile(np.arange(1, 31), 3)


def trials(seed=0, **columns):
    """Three sessions of one animal, each with one reversal."""
    random = np.random.default_rng(seed)
    played = {
        "animal": "M1",
        "choice": random.choice(["left", "right"], 90),
        "reward": random.integers(2, size=90),
        "correct_side": np.where(TRIAL <= 15, "left", "right"),
    }
    return pd.DataFrame(played | columns)


def csv(frame):
    return frame.to_csv(index=False)


def sizes(found):
    return found.trials.groupby("record").size().tolist()


def test_unused_columns_are_listed(read):
    text = "animal,choice,reward,weight,,,notes\nM1,L,1,30,,x,\n"
    assert read(text).unused_columns == ("weight", "column 6", "notes")


@pytest.mark.parametrize(
    "heading", ["session_num", "SessionIndex", "sess", "nSession", "test_day", "Visit No."]
)
@pytest.mark.parametrize("protocol", [[], [OWN % ""]], ids=["plain", "own"])
def test_a_column_that_tells_sessions_apart_is_used(read, heading, protocol):
    found = read(csv(trials(**{heading: DAY})), *protocol)
    assert sizes(found) == [30] * 3 and heading not in found.unused_columns
    assert [label[-1] for label in found.sessions["label"]] == ["1", "2", "3"]


def test_a_date_under_another_heading_dates_the_sessions(read):
    found = read(csv(trials(test_date=[f"2024-03-{20 - day}" for day in DAY])))
    assert found.sessions["started"].dt.day.tolist() == [19, 18, 17]


def test_a_column_that_adds_nothing_leaves_the_labels_as_they_were(read):
    found = read(csv(trials(day=DAY, session_num=DAY + 10)))
    assert (found.sessions["label"][0], found.unused_columns) == ("day-1", ("session_num",))


def test_a_file_of_single_sessions_is_ordered_by_the_column_and_keeps_its_ids(read):
    found = read(csv(trials(session_num=4)))
    assert (found.sessions["label"][0], found.named_by_file) == ("sessionnum-4", True)
    assert not read(csv(trials(session_num=DAY))).named_by_file


def test_a_protocols_own_keys_are_not_added_to_in_silence(read):
    text, keys = csv(trials(stage="a", session_num=DAY)), OWN % 'keys = "stage"'
    assert "line 32: 'session_num' changes" in read(text, keys).sessions["reason"][0]
    assert sizes(read(text, 'ignore = "session_num"\n' + keys)) == [90]


@pytest.mark.parametrize("heading", ["dose", "cohort", "run", "subject"])
def test_what_cannot_change_in_a_session_stops_the_read(read, heading):
    assert f"{heading!r} changes" in read(csv(trials(**{heading: DAY}))).sessions["reason"][0]


def test_running_totals_are_neither_sessions_nor_flags(read):
    found = read(csv(trials(session_incorrect=TRIAL // 4, forced_trials=10)))
    assert (sizes(found), len(found.unused_columns)) == ([90], 2)


def test_a_condition_of_each_trial_stops_nothing(read):
    assert read(csv(trials(treatment=TRIAL % 2))).unused_columns == ("treatment",)


@pytest.mark.parametrize("numbers", [{"trial": TRIAL}, {}], ids=["numbered", "not numbered"])
def test_each_of_hbayesdms_blocks_is_a_session(read, numbers):
    frame = pd.DataFrame({"subjID": 1, "block": DAY, "choice": 1, "outcome": 25} | numbers)
    assert sizes(read(csv(frame))) == [30] * 3


@pytest.mark.parametrize("heading", ["trial", "TrialIndex", "trial_num"])
@pytest.mark.parametrize("protocol", [[], [OWN % ""]], ids=["plain", "own"])
def test_trial_numbers_that_start_again_stop_the_read(read, heading, protocol):
    found = read(csv(trials(**{heading: TRIAL})), *protocol)
    assert "trial 1 is also on line 2" in found.sessions["reason"][0]


def test_the_column_for_which_trial_numbers_start_again_is_used(read):
    assert sizes(read(csv(trials(trial=TRIAL, run=DAY)))) == [30] * 3
    frame = trials(trial=TRIAL, part=DAY)
    for keys in ('trial = ["part", "trial"]', 'block = "part"'):
        found = read(csv(frame[::-1]), OWN % "" + keys).trials
        assert found["choice"].tolist() == frame["choice"].tolist()


@pytest.mark.parametrize("numbers", [[11, 12, 14], [1.1, 1.2, 2.1]])
def test_the_files_own_trial_numbers_are_kept(read, numbers):
    found = read(csv(trials()[:3].assign(trial=numbers))).trials
    assert (found["trial"].tolist(), found["source_trial"].tolist()) == ([1, 2, 3], numbers)


SECONDS = np.cumsum(np.random.default_rng(3).uniform(6, 12, 90)).round(2)
STAMPS = pd.Timestamp("2024-03-01 11:55") + pd.to_timedelta(DAY * 86_400 + SECONDS.round(), "s")


@pytest.mark.parametrize(
    "columns",
    [
        {"session": DAY, "trial": TRIAL},
        {"session": DAY, "Trial Nr": TRIAL, "phase": np.where(TRIAL > 15, "rev", "acq")},
        {"session": DAY, "trial": (TRIAL + 1) // 2, "correction": 1 - TRIAL % 2},
        {"session": DAY, "time": SECONDS},
        {"session": DAY, "start_time": SECONDS},
        {"session": DAY, "onset": np.cumsum(np.random.default_rng(4).exponential(9, 90))},
        {"session": DAY, "time": STAMPS.strftime("%I:%M:%S %p")},
        {"datetime": STAMPS},
        {"datetime": STAMPS, "trial": TRIAL},
        {"timestamp": STAMPS},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_sorting_rows_changes_nothing_where_they_carry_a_number_or_time(read, columns):
    def by_session(frame):
        found = read(csv(frame))
        keys = found.sessions[["record", "started", "label"]]
        joined = found.trials.merge(keys).drop(columns="record")
        return joined.sort_values(["started", "label", "trial"], ignore_index=True)

    frame = trials(**columns)
    expected = by_session(frame)
    assert expected["choice"].tolist() == frame["choice"].tolist()
    assert expected["trial"].tolist() == TRIAL.tolist()
    for changed in (frame[::-1], frame.sample(frac=1, random_state=1)):
        pd.testing.assert_frame_equal(by_session(changed), expected)
    if "onset" in columns:  # so uneven a clock, in two rising parts, could be two sessions
        assert read(csv(frame.sort_values("choice"))).sessions["reason"].str.contains("onset").all()
    else:
        pd.testing.assert_frame_equal(by_session(frame.sort_values("choice")), expected)


def test_a_latency_called_time_never_sorts_the_trials(read):
    random = np.random.default_rng(5)
    for size in (4, 12, 30, 90):
        frame = trials(time=random.lognormal(0, 0.5, 90).round(3))[:size]
        assert read(csv(frame)).trials["choice"].tolist() == frame["choice"].tolist()


@pytest.mark.parametrize("heading", ["time", "onset"])
def test_a_clock_that_starts_again_stops_the_read(read, heading):
    text = csv(trials(**{heading: SECONDS - np.repeat(SECONDS[::30], 30)}))
    assert f"line 32: {heading!r} is empty or runs backwards" in read(text).sessions["reason"][0]


def test_sessions_are_numbered_by_their_place_in_the_file(read):
    names = ["training", "retention", "reversal"]
    sessions = read(csv(trials(session=np.repeat(names, 30)))).sessions
    assert sessions.sort_values("record")["label"].tolist() == [f"session-{n}" for n in names]


@pytest.mark.parametrize(
    ("columns", "is_known"),
    [
        ({"trial": np.arange(90)}, True),
        ({"timestamp": STAMPS}, True),
        ({"timestamp": STAMPS, "trial": TRIAL}, True),
        ({"trial": TRIAL}, False),
    ],
)
def test_named_sessions_in_sorted_rows_go_by_what_runs_through_them(read, columns, is_known):
    names = ["training", "retention", "reversal"]
    frame = trials(session=np.repeat(names, 30), **columns)
    assert read(csv(frame)).is_listed_in_order
    found = read(csv(pd.concat([frame, frame.assign(animal="M2")])[::-1]))
    assert found.is_listed_in_order == is_known
    if is_known:
        assert found.sessions["label"].tolist() == [f"session-{name}" for name in names] * 2
        assert found.trials["choice"].tolist() == frame["choice"].tolist() * 2


def test_no_sheet_is_passed_over_in_silence(read):
    def workbook(second):
        book = openpyxl.Workbook()
        book.active.append(["animal", "trial", "choice", "reward"])
        book.active.append(["M1", 1, "L", 1])
        book.create_sheet("more").append(second)
        book.save(file := io.BytesIO())
        return file.getvalue()

    assert read(workbook(["notes"])).notes == ("Sheets that are not read: 'more'.",)
    with pytest.raises(InputError, match=r"several sheets .*\(Sheet, more\)"):
        read(workbook(["animal", "choice", "reward"]))


def test_two_columns_of_one_name_are_refused(read):
    with pytest.raises(InputError, match="two columns are named 'Choice'"):
        read("animal,Choice,Choice,reward\nM1,L,R,1\n")


def test_the_real_y_maze_table_has_its_fourteen_sessions(data, read):
    keys = (OWN % "").replace('animal = "animal"', 'animal_in_file_name = ".+"')
    found = read((data / "other-tables" / "y-maze-rules.csv").read_bytes(), keys)
    assert (len(found.sessions), len(found.trials)) == (14, 394)


@pytest.mark.parametrize("heading", ["session_uuid", "SessionNb", "session_within_phase"])
def test_further_headings_of_sessions_are_used(read, heading):
    assert sizes(read(csv(trials(**{heading: DAY})))) == [30] * 3


@pytest.mark.parametrize("numbers", [{}, {"trial": np.arange(1, 91)}], ids=["none", "running"])
@pytest.mark.parametrize(
    "column",
    [{"reversal_day": DAY}, {"eid": DAY}, {"Datum": [f"2{day}.03.2024" for day in DAY]}],
    ids=lambda column: next(iter(column)),
)
def test_a_column_that_is_likely_to_tell_sessions_apart_stops_the_read(read, column, numbers):
    (reason,) = read(csv(trials(**column, **numbers))).sessions["reason"]
    assert f"{next(iter(column))!r} changes within" in reason


@pytest.mark.parametrize("heading", ["session_third", "reversals_in_session", "time_of_day"])
def test_a_part_of_a_numbered_session_does_not_stop_it(read, heading):
    assert sizes(read(csv(trials(trial=np.arange(90), **{heading: DAY})))) == [90]


@pytest.mark.parametrize("heading", ["trial_in_session", "trials", "cum_trial", "trials.thisN"])
def test_further_headings_of_trial_numbers_order_the_rows(read, heading):
    table = trials(session=DAY, **{heading: TRIAL})
    found = read(csv(table.sample(frac=1, random_state=0).sort_values("session", kind="stable")))
    assert found.trials["choice"].tolist() == table["choice"].tolist()
    (reason,) = read(csv(table.drop(columns="session"))).sessions["reason"]
    assert "trial 1 is also on line" in reason


@pytest.mark.parametrize(
    "column",
    [
        {"trial_count": 30 + DAY},
        {"total_trials": TRIAL // 2},
        {"visit": TRIAL},
        {"visit": TRIAL % 3},
    ],
    ids=["a total", "a running total", "a count of visits", "the port visited"],
)
@pytest.mark.parametrize("sessions", ["session", "session_num"])
def test_a_column_that_only_looks_like_a_key_makes_no_difference(read, column, sessions):
    found = read(csv(trials(**{sessions: DAY}, **column)))
    assert sizes(found) == [30] * 3 and found.unused_columns == tuple(column)


@pytest.mark.parametrize(
    ("heading", "forced", "free"),
    [
        ("forced", "x", ""),
        ("forced_lever", "left", ""),
        ("Forced (1=yes)", "1", "0"),
        ("trial_class", "left_forced", "free"),
        ("trial_type", "instructed", "free"),
    ],
)
def test_further_marks_of_forced_trials_are_used(read, heading, forced, free):
    found = read(csv(trials(**{heading: np.where(TRIAL < 5, forced, free)})))
    assert found.trials["forced"].tolist() == (TRIAL < 5).tolist()


def test_forced_swim_is_no_forced_trial(read):
    found = read(csv(trials(session=DAY, condition=np.where(DAY > 1, "forced swim", "control"))))
    assert "forced" not in found.trials


def test_null_is_a_level_of_a_factor(read):
    protocol = OWN % 'keys = ["day"]' + '[factors]\ngenotype = "genotype"\n'
    table = trials(day=DAY, genotype=np.array(["null", "NA", "wt"])[DAY - 1])
    table.loc[89, "genotype"] = "NULL"
    levels = read(csv(table), protocol).sessions["genotype"]
    assert levels.fillna("missing").tolist() == ["null", "missing", "wt"]
