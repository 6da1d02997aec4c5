"""Files of the reward and value tasks, and reversal sessions whose stimuli change sides."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.protocols.load import parse_protocol, task_settings
from behaviour.readers.file import read_file
from behaviour.readers.sessions import read_files
from behaviour.tasks.registry import get_task

HUMAN = """****************
03/04/2021 07:09:39 PM
Subject: 007
Session: 2
Short Key: a
Long Key: ;
Bias: long
-
-
1 long 1061 ; 1 1 1 1 0 0
2 short 901 ; 2 0 0 1 1 0
3 long NA NA 3 0 0 0 1 0
4 short 608 A 4 1 1 0 0 0
"""
TOUCHSCREEN = """task = "reward"
[session]
animal = "rat"
[trials]
stimulus = { column = "line", long = 1, short = 2 }
rich = { column = "rat", long = ["R1"], short = ["R2"] }
correct = "hit"
reward = "paid"
correction = "again"
block_trials = 2
"""


@pytest.fixture
def read(tmp_path):
    def read(text, protocol=None):
        (tmp_path / "file.txt").write_text(text)
        return read_file(tmp_path / "file.txt", [parse_protocol(protocol)] if protocol else [])

    return read


def column(trials, name):
    return [None if pd.isna(value) else value for value in trials[name]]


@pytest.mark.parametrize("line_end", ["\n", "\r", ",,\r\n"])
def test_a_human_file_is_read_by_its_own_header(read, line_end):
    sessions, trials, _ = read(HUMAN.replace("\n", line_end))
    assert sessions[["animal", "task", "status"]].iloc[0].tolist() == ["007", "reward", "ok"]
    assert sessions["started"][0] == pd.Timestamp("2021-03-04 19:09:39")
    assert column(trials, "stimulus") == ["rich", "lean", "rich", "lean"]
    assert column(trials, "choice") == ["rich", "rich", None, "lean"]
    assert column(trials, "correct") == [1, 0, None, 1]
    assert column(trials, "response_time") == [1.061, 0.901, None, 0.608]
    assert task_settings(get_task("reward"), sessions["protocol"]).subjects == "people"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("608 A 4 1 1 0 0 0", "608 A 4 1", "line 13: expected a trial of 10 cells"),
        ("901 ;", "901 x", "line 11: the key 'x' is neither"),
        ("901 ; 2 0", "901 ; 2 1", "line 11: `correct` contradicts"),
        ("Bias: long", "Bias: none", "'none'"),
        ("Bias: long", "Bias:", "`rich` is missing"),
    ],
)
def test_a_damaged_human_session_fails_alone(read, old, new, message):
    sessions, trials, _ = read(HUMAN.replace(old, new) + HUMAN.replace("007", "008"))
    assert sessions["status"].tolist() == ["failed", "ok"] and len(trials) == 4
    assert message in sessions["reason"][0]


@given(
    st.integers(0, len(HUMAN)), st.integers(0, 120), st.sampled_from(["", "\n", " 9", "Subject:"])
)
def test_any_damage_to_a_human_file_is_read_or_named(tmp_path_factory, place, length, scrap):
    path = tmp_path_factory.mktemp("damage") / "file.txt"
    path.write_text(HUMAN[:place] + scrap + HUMAN[place + length :])
    try:
        sessions, trials, _ = read_file(path)
    except InputError as error:
        assert str(error).startswith("file.txt")
    else:
        assert set(trials["record"]) == set(sessions.query("status == 'ok'")["record"])


def test_the_real_human_files_give_their_known_counts(shared):
    sessions, trials, _ = read_files(sorted((shared / "data/behaviour/prt-human").glob("*.txt")))
    made = trials.dropna(subset="choice").merge(sessions[["session_id", "animal"]])
    cells = made.groupby(["animal", "stimulus"]).agg({"correct": ["sum", "size"], "reward": "sum"})
    assert cells.loc["CDA21"].to_numpy().tolist() == [[132, 149, 21], [138, 150, 90]]
    assert cells.loc["4"].to_numpy().tolist() == [[116, 150, 20], [36, 150, 26]]
    assert trials["block"].value_counts().to_dict() == {1: 200, 2: 200, 3: 200}


def test_which_stimulus_is_rich_differs_between_animals(read):
    rows = "{0},1,1,1,0\n{0},2,0,0,0\n{0},2,1,0,1\n{0},1,,,0\n"
    text = "rat,line,hit,paid,again\n" + "".join(map(rows.format, ["R1", "R2", "R3"]))
    sessions, trials, _ = read(text, TOUCHSCREEN)
    assert sessions["status"].tolist() == ["ok", "ok", "failed"]
    assert "'rat' is 'R3'" in sessions["reason"][2]
    assert "".join(trials["stimulus"].str[0]) == "rllr" + "lrrl"
    assert "".join(trials["choice"].str[0].fillna("-")) == "rrl-" + "llr-"
    assert column(trials, "block") == [1, 1, 1, 2] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"reward"', '"rewards"', "no task 'rewards'"),
        ('task = "reward"', "", 'needs `task = "reward"`'),
        ("long = 1", "tall = 1", "`stimulus` needs codes for long and short"),
        ("rich = {", "# {", "`stimulus` needs codes for lean and rich"),
        ('correct = "hit"', "", "needs `choice` or `correct`"),
        ('correction = "again"', 'correct_side = "a"', "`correct_side` does not apply"),
        ("[session]", "settings = { subjects = 'cats' }\n[session]", "subjects"),
    ],
)
def test_a_protocol_must_suit_its_task(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_protocol(TOUCHSCREEN.replace(old, new))


@pytest.mark.parametrize(
    ("header", "rows", "task", "choices"),
    [
        ("stimulus,choice,reward", ["Rich,lean,0", "lean,LEAN,1"], "reward", ["lean", "lean"]),
        ("stimulus,correct,reward", ["rich,0,0", "rich,1,1"], "reward", ["lean", "rich"]),
        ("rich,stimulus,choice,reward", ["a,a,b,0", "a,b,a,0"], "reward", ["lean", "rich"]),
        ("rich,stimulus,choice,reward", ["a,rich,b,0", "a,lean,a,0"], "reward", ["lean", "rich"]),
        ("forced,choice,reward", ["1,lean,0", "0,rich,1"], "choice-value", ["lean", "rich"]),
        ("stimulus,offered,choice,reward", ["f,,,1", "f,0.4,offer,"], "pavlovian", [None, "offer"]),
        ("task,choice,reward", ["learn,L,1", "reversal,R,0"], "reversal", ["left", "right"]),
        ("stimulus,forced,choice,reward", ["x,0,1,1", "y,1,2,0"], "reversal", ["left", "right"]),
    ],
)
def test_a_plain_table_shows_its_task(read, header, rows, task, choices):
    sessions, trials, _ = read("\n".join([f"animal,{header}", *(f"R1,{row}" for row in rows)]))
    assert (sessions["task"].tolist(), column(trials, "choice")) == ([task], choices)


def test_a_watched_trial_keeps_its_reward_and_a_decision_has_none(read):
    text = "animal,stimulus,offered,choice,reward\nR1,f,,,1\nR1,f,0.4,stimulus,\nR1,g,0.2,,\n"
    assert column(read(text).trials, "reward") == [1, None, None]
    with pytest.raises(InputError, match=r"the pavlovian task needs .*'offered'"):
        read(text.replace("offered", "chance"))
    assert "outside 0 to 1" in read(text.replace("0.4", "40")).sessions["reason"][0]
    assert "asks for no choice" in read(text.replace("0.4", "")).sessions["reason"][0]


def test_one_table_can_hold_several_tasks_with_ids_of_their_own(tmp_path):
    (tmp_path / "all.csv").write_text(
        "animal,task,session,stimulus,choice,reward\nR1,reversal,1,,L,1\nR1,reward,1,rich,rich,1\n"
    )
    sessions, trials, _ = read_files([tmp_path / "all.csv"])
    assert sessions["session_id"].tolist() == ["R1_session-1", "R1_reward_session-1"]
    assert (sessions["session"].tolist(), column(trials, "choice")) == ([1, 1], ["left", "rich"])


def test_a_protocol_never_takes_another_tasks_table(tmp_path):
    common = '[session]\nanimal = "animal"\n[trials]\nreward = "reward"\ntrial = "trial"\n'
    sided = parse_protocol(common + 'choice = "choice"', "sided.toml")
    coded = 'choice = { column = "choice", rich = 1, lean = 2 }\nforced = "%s"'
    value = parse_protocol('task = "choice-value"\n' + common + coded % "forced")
    scored = parse_protocol(common + 'choice = "choice"\ncorrect = "forced"', "scored.toml")

    def read_with(protocols, text="animal,trial,forced,choice,reward\nR1,1,0,1,1\n"):
        (tmp_path / "file.csv").write_text(text)
        return read_file(tmp_path / "file.csv", protocols).sessions.iloc[0]

    assert read_with([sided, value])["task"] == "choice-value"
    assert "of different tasks" in read_with([scored, value])["reason"]
    plain = "animal,trial,stimulus,choice,reward\nR1,1,rich,rich,1\n"
    assert read_with([scored], plain)["task"] == "reward"
    assert read_with([value], plain.replace("rich,rich", "fan,left"))["task"] == "reversal"


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=2, max_size=12))
def test_reversals_follow_the_stimulus_however_the_file_codes_it(tmp_path_factory, draws):
    name, side = {True: "fan", False: "marble"}, {True: "left", False: "right"}
    draws = [(True, True, True), (False, False, True), *draws]
    draws = [draw for draw in draws for _ in range(3)]  # a better stimulus lasts for some trials
    draws = [(left != (n % 3 == 1), *rest) for n, (left, *rest) in enumerate(draws)]
    truth = pd.DataFrame(
        {
            "animal": "R1",
            "reward": 1,
            "left_stimulus": name[fan_left],
            "right_stimulus": name[not fan_left],
            "chosen_stimulus": name[chose_fan],
            "correct_stimulus": name[fan_better],
            "choice": side[chose_fan == fan_left],
            "correct_side": side[fan_better == fan_left],
            "correct": int(chose_fan == fan_better),
        }
        for fan_left, chose_fan, fan_better in draws
    )
    truth["block"] = (truth["correct_stimulus"] != truth["correct_stimulus"].shift()).cumsum()
    wanted = truth.drop(columns=["animal", "correct_stimulus"])
    path = tmp_path_factory.mktemp("stimuli") / "file.csv"
    for columns in (
        ["left_stimulus", "choice", "correct_side"],
        ["chosen_stimulus", "choice", "correct"],
        ["right_stimulus", "choice", "correct_stimulus"],
    ):
        truth[["animal", "reward", *columns]].to_csv(path, index=False)
        assert read_file(path).trials[list(wanted)].to_dict("list") == wanted.to_dict("list")


def test_stimuli_that_contradict_the_choice_or_number_three_fail(read):
    text = "animal,left_stimulus,chosen_stimulus,choice,reward\nR1,a,a,L,1\nR1,b,a,R,0\n"
    assert read(text).sessions["status"][0] == "ok"
    assert "contradicts" in read(text.replace("a,R", "a,L")).sessions["reason"][0]
    assert "a third" in read(text + "R1,c,c,L,0\n").sessions["reason"][0]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("animal,stimulus,forced,choice,reward\nR1,rich,0,rich,1\n", "suit the tasks"),
        ("animal,stimulus,choice,reward\nR1,rich,left,1\n", "`choice` is a side"),
    ],
)
def test_a_table_is_not_taken_for_the_wrong_task(read, text, fault):
    with pytest.raises(InputError, match=fault):
        read(text)


def test_a_decision_that_paid_is_flagged(read):
    trials = read("animal,stimulus,offered,choice,reward\nR1,a,,,1\nR1,a,0.3,offer,1\n").trials
    trials = trials.assign(session_id="R1")
    assert "decisions_rewarded" in set(get_task("pavlovian").quality_flags(trials, None)["flag"])


def test_sessions_are_not_pooled_across_a_change_of_the_rich_stimulus(read):
    rows = [f"R1,{n},long,long,1,{rich}" for n, rich in enumerate(("long", "Long", "short"), 1)]
    sessions, _, factors = read("\n".join(["animal,session,stimulus,choice,reward,rich", *rows]))
    assert factors == ("rich_was",)
    assert sessions["rich_was"].tolist() == ["long", "long", "short"]
