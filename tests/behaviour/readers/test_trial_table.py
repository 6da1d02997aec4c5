import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.readers.identity import session_ids

PLAIN = """animal,date,trial,choice,reward,correct_side,response_time
007,2024-03-14,1,left,1,left,1.5
007,2024-03-14,2,,0,left,
007,2024-03-14,3,left,0,right,0.25
R2,2024-03-14,1,right,1,right,2
"""
LAB = """
[session]
animal = "rat"
keys = ["phase", "day"]
[factors]
dose = { column = "mg", levels = { vehicle = 0, high = [3, 10] } }
[trials]
correct = "hit"
correct_side = { column = "target", left = 1, right = 3 }
omitted = { column = "made", yes = 0 }
reward = "paid"
response_time = { column = ["t hit", "t miss"], unit = "ms" }
"""
LAB_TABLE = """rat,phase,day,mg,made,hit,target,paid,t hit,t miss
a,0,10,0,1,1,1,1,400,0
a,0,2,3,1,0,3,0,0,900
a,0,10,0,0,0,1,0,0,0
a,0,10,0,1,0,1,1,0,250
"""


def rows(trials, *columns):
    return trials[list(columns)].astype(object).fillna("-").to_numpy().tolist()


def test_a_plain_table_needs_no_protocol(read):
    sessions, trials, _ = read(PLAIN)
    assert session_ids(sessions, "day.csv").tolist() == ["007_2024-03-14", "R2_2024-03-14"]
    assert rows(trials, "trial", "choice", "reward", "correct", "block", "response_time") == [
        [1, "left", 1, 1, 1, 1.5],
        [2, "-", 0, "-", 1, "-"],
        [3, "left", 0, 0, 2, 0.25],
        [1, "right", 1, 1, 1, 2.0],
    ]
    assert trials[["reward", "correct", "block"]].dtypes.tolist() == ["Int8", "Int8", "Int16"]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace("left", "L").replace("right", " Right"),
        PLAIN.replace("left", "1").replace("right", "2.0"),
        PLAIN.replace("animal,date", "Reversal day 3\n\nAnimal ID ,DATE"),
        PLAIN.replace("2024-03-14", "14/03/2024"),
        PLAIN.replace(",,0,left,", ",omission,NA,left,NA"),
        PLAIN.replace("left,1,left", "left,yes,left").replace("left,0,", "left,FALSE,"),
        "\n".join(PLAIN.splitlines()[i] for i in (0, 3, 4, 1, 2)),
    ],
    ids=lambda text: "",
)
def test_the_same_trials_however_they_were_typed(read, text):
    for found, expected in zip([*read(text)][:2], [*read(PLAIN)][:2], strict=True):
        pd.testing.assert_frame_equal(found, expected)


def test_the_side_chosen_is_derived_and_sessions_are_told_apart_by_columns(read):
    sessions, trials, factors = read(LAB_TABLE, LAB)
    assert factors == ("dose",)
    assert rows(sessions[::-1], "label", "dose") == [
        ["phase-0_day-2", "high"],
        ["phase-0_day-10", "vehicle"],
    ]
    assert rows(trials, "record", "choice", "response_time") == [
        [0, "left", 0.4],
        [0, "-", "-"],
        [0, "right", 0.25],
        [1, "left", 0.9],
    ]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("3,left", "3,lfet", "line 4: 'choice' is 'lfet'"),
        ("2,,0", "2,,1", "line 3: a reward is recorded with no choice"),
        ("14,3,", "14,1,", "line 4: trial 1 is also on line 2"),
        ("0.25", "slow", "line 4: 'response_time' is 'slow'"),
        ("007,2024-03-14,2", ",2024-03-14,2", "line 3: 'animal' is empty"),
        ("007,2024-03-14", "007,2024-03-34", "'2024-03-34' is not a date"),
    ],
)
def test_a_fault_fails_its_own_session_only(read, old, new, reason):
    sessions, trials, _ = read(PLAIN.replace(old, new))
    assert sessions["status"].tolist() == ["failed", "ok"]
    assert sessions["reason"][0].startswith("day.csv") and reason in sessions["reason"][0]
    assert trials["record"].tolist() == [1]


def test_zero_and_one_do_not_say_which_side_is_left(read):
    sessions = read("animal,choice,reward\na,1,1\nb,0,1\n").sessions
    assert sessions["status"].tolist() == ["failed", "failed"]
    assert "give the codes in a protocol" in sessions["reason"][0]


def test_an_ambiguous_date_names_the_setting_that_decides(read):
    text = PLAIN.replace("2024-03-14", "01/02/2024")
    with pytest.raises(InputError, match=r"day\.csv: .*date_order"):
        read(text)
    assert read(text, date_order="day-first").sessions["started"][0].month == 2


def test_a_file_that_contradicts_the_setting_is_refused_whole(read):
    text = PLAIN.replace("007,2024-03-14", "007,03/14/2024").replace("2024-03-14", "03/01/2024")
    with pytest.raises(InputError, match="'03/14/2024' is not a day-first date"):
        read(text, date_order="day-first")


def test_a_factor_must_be_constant_and_of_a_known_level(read):
    text = LAB_TABLE.replace("10,0,0", "10,3,0").replace("2,3,", "2,5,")
    changing, unknown = read(text, LAB).sessions["reason"]
    assert "line 4: 'mg' changes from '0' to '3'" in changing
    assert "'5', which is no level of the factor 'dose'" in unknown


def test_columns_that_contradict_each_other_fail(read):
    text = "animal,choice,reward,correct,correct_side\na,left,1,0,left\n"
    assert "contradicts" in read(text).sessions["reason"][0]


def test_an_omission_takes_the_side_of_the_next_choice(read):
    trials = read("animal,choice,reward,correct\na,L,1,1\na,,0,\na,L,0,0\na,,0,\n").trials
    assert trials["correct_side"].tolist() == ["left", "right", "right", "right"]


def test_a_misspelt_protocol_does_not_fall_back_on_the_plain_codes(read):
    protocol = """
    session = { animal = "animal", date = "date" }
    [trials]
    choice = { column = "choice", left = "right", right = "left" }
    reward = "rewrad"
    """
    with pytest.raises(InputError, match=r"also needs 'rewrad'\. Did you mean 'reward'"):
        read(PLAIN, protocol)


def test_an_unknown_table_is_told_how_to_begin(read):
    with pytest.raises(InputError, match=r"line 1: found the columns 'rat', .*--starter"):
        read(LAB_TABLE)
    with pytest.raises(InputError, match=r"no header.*'zhukovsky' would fit"):
        read("1\t1\n2\t0\n")


def test_a_table_with_no_header_keeps_its_first_row(read):
    sessions, trials, _ = read("Rat 9\n\t0\n1\t1\n2\t0\n", "zhukovsky", name="10.3.txt")
    assert sessions["animal"].tolist() == ["10.3"]
    assert rows(trials, "choice", "reward") == [["-", 0], ["left", 1], ["right", 0]]


def test_other_tools_columns_are_read_as_they_are(read):
    assert rows(read("subjID\tchoice\toutcome\n1\t2\t-25\n").trials, "choice", "reward") == [
        ["right", 0]
    ]
    hddm = read("subj_idx,response,rt\n1,1.0,0.5\n").trials
    assert rows(hddm, "choice", "reward", "response_time") == [["left", "-", 0.5]]


def test_a_time_stamp_on_every_trial_does_not_make_a_session_of_each(read):
    lines = [f"a,2024-03-{day} 10:{minute:02},L,1" for day in (14, 15) for minute in range(8)]
    sessions = read("\n".join(["animal,date,choice,reward", *lines])).sessions
    assert session_ids(sessions, "").tolist() == ["a_2024-03-14T1000", "a_2024-03-15T1000"]


@pytest.mark.parametrize(
    ("next_trial", "labels"), [(2, ["session-1"]), (1, ["phase-a_session-1", "phase-b_session-1"])]
)
def test_a_phase_splits_sessions_only_if_the_trials_start_again(read, next_trial, labels):
    text = f"animal,phase,session,trial,choice,reward\nR1,a,1,1,L,1\nR1,b,1,{next_trial},L,0\n"
    assert read(text).sessions["label"].tolist() == labels
