"""Codes mean what they say, and a side that is not the task's is no reversal."""

import numpy as np
import pandas as pd
import pytest

from behaviour.tasks.reversal.measures import session_measures

BY_SIDE = """[session]
animal = "mouse"
[trials]
choice = "side"
reward = %s
"""


def table(**columns):
    return pd.DataFrame({"animal": "M1", "choice": "left", "reward": 1} | columns).to_csv(
        index=False
    )


def measured(found):
    return session_measures(found.trials.assign(session_id="s")).iloc[0]


@pytest.mark.parametrize(
    ("yes", "no"), [("True", "False"), ("yes", "no"), ("Y", "N"), (1, -1), ("x", ""), (2.5, "0.0")]
)
def test_false_in_a_list_of_columns_is_not_true(read, yes, no):
    text = f"mouse,side,a,b\nM1,L,{yes},{no}\nM1,L,{no},{no}\nM1,R,{no},{yes}\n"
    assert read(text, BY_SIDE % '{ yes = ["a", "b"] }').trials["reward"].tolist() == [1, 0, 1]


def test_words_that_could_be_yes_or_no_are_refused_in_a_list_of_columns(read):
    found = read("mouse,side,a\nM1,L,hit\nM1,L,miss\n", BY_SIDE % '{ yes = ["a"] }')
    assert "line 2: 'a' is 'hit', which could mean yes or no" in found.sessions["reason"][0]


@pytest.mark.parametrize(
    "coding",
    [
        '{ column = "a", yes = 1 }',
        '{ column = "a", yes = true }',
        '{ column = "a", no = 0 }',
        '{ column = "a", yes = ">0" }',
        '{ column = "a", yes = "True" }',
        "{ yes = { a = 1 } }",
    ],
)
@pytest.mark.parametrize(("yes", "no"), [("TRUE", "FALSE"), (1, 0)])
def test_true_and_one_are_one_code(read, coding, yes, no):
    text = f"mouse,side,a\nM1,L,{yes}\nM1,L,{no}\n"
    assert read(text, BY_SIDE % coding).trials["reward"].tolist() == [1, 0]


@pytest.mark.parametrize("mark", ["999.0", "-999", "-1.377", ""])
def test_a_response_that_was_not_timed_keeps_its_choice(read, mark):
    found = read(f"subj_idx,rt,response\n1,{mark},0\n1,0.752,1\n")
    assert found.trials["choice"].tolist() == ["right", "left"]
    assert found.trials["response_time"].fillna(-1).tolist() == [-1, 0.752]
    assert len(found.notes) == bool(mark)


def test_999_milliseconds_is_a_time_and_an_end_before_its_start_is_a_fault(read):
    text, keys = "mouse,side,a,t,u\nM1,L,1,999,5\n", BY_SIDE % '"a"' + "response_time = "
    assert read(text, keys + '{ column = "t", unit = "ms" }').trials["response_time"][0] == 0.999
    backwards = read(text, keys + '{ start = "t", end = "u" }')
    assert "line 2: `response_time` comes out as -994" in backwards.sessions["reason"][0]


@pytest.mark.parametrize("tie", ["", "none", "equal"])
@pytest.mark.parametrize("place", [0, 7, 15, 29])
@pytest.mark.parametrize("scored", [False, True])
def test_a_trial_with_no_better_side_leaves_the_reversal_as_it_was(read, tie, place, scored):
    sides = ["left"] * 15 + ["right"] * 15
    sides[place] = tie
    columns = {"choice": "right", "correct_side": sides}
    if scored:
        columns["correct"] = [int(side != "left") for side in sides]
    found = read(table(**columns))
    assert measured(found)[["reversals", "trials_to_criterion"]].tolist() == [1, 15 + (place == 15)]
    assert found.trials["correct"].isna().tolist() == [at == place for at in range(30)]


def test_one_blank_reward_is_unknown_and_fails_nothing(read):
    found = read(table(reward=[1, "", 0, 1]))
    assert found.trials["reward"].fillna(-1).tolist() == [1, -1, 0, 1]
    assert found.notes == ("Choices with an empty reward, which counts as unknown: 1.",)


@pytest.mark.parametrize("rewards", [[1] * 18 + [""] * 2, [1, 0, "", ""]])
def test_blanks_that_may_mean_no_reward_are_refused(read, rewards):
    assert "If an empty one means no reward" in read(table(reward=rewards)).sessions["reason"][0]


@pytest.mark.parametrize("corrected", [False, True])
def test_a_side_drawn_on_every_trial_gives_no_reversals(read, corrected):
    random, rows = np.random.default_rng(1), []
    for animal in range(100):
        for side in random.choice(["left", "right"], 30):
            hits = [0] * (random.geometric(0.3) - 1) + [1] if corrected else [random.integers(2)]
            other = "left" if side == "right" else "right"
            rows += [(animal, side if hit else other, hit, hit) for hit in hits]
    frame = pd.DataFrame(rows, columns=["animal", "choice", "reward", "correct"])
    trials = read(frame.to_csv(index=False)).trials
    assert trials[["block", "reversal"]].isna().all(axis=None)
    assert trials["correct"].tolist() == frame["correct"].tolist()


@pytest.mark.parametrize(("block", "share_left"), [(3, 0.5), (10, 0.5), (20, 0.95)])
def test_short_blocks_and_a_biased_animal_keep_their_reversals(read, block, share_left):
    random, sides = np.random.default_rng(2), np.repeat(["left", "right"] * 6, block)
    choices = np.where(random.random(len(sides)) < share_left, "left", "right")
    assert measured(read(table(choice=choices, correct_side=sides)))["reversals"] == 11


@pytest.mark.parametrize(
    "columns",
    [
        {"forced": [0, 1, ""]},
        {"Forced_Choice": [False, True, False]},
        {"forced": ["F", "T", "F"]},
        {"isForced": ["no", "yes", "no"]},
        {"forced": ["free", "forced", "free"]},
        {"forced_side": ["", "left", "none"]},
        {"forced_left": [0, 1, 0], "forced_right": [0, 0, 0]},
        {"free_choice": [1, 0, 1]},
        {"trial_type": ["free", "Forced left", "free"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("protocol", [[], [BY_SIDE % '"reward"']], ids=["plain", "own"])
def test_forced_trials_are_found_under_their_usual_spellings(read, columns, protocol):
    text = table(**columns)
    found = read(text.replace("animal,choice", "mouse,side") if protocol else text, *protocol)
    assert (found.trials["forced"].tolist(), found.unused_columns) == ([0, 1, 0], ())


def test_a_forced_trial_does_not_enter_the_rule(read):
    text = "mouse,side,a,kind,best\nM1,L,1,a,L\nM1,R,0,b,L\nM1,L,1,a,L\nM1,L,0,a,R\n"
    keys = 'forced = { column = "kind", yes = "b" }\ncorrect_side = "best"\n[reversal]\ncorrect = 2'
    assert read(text, BY_SIDE % '"a"' + keys).trials["reversal"].tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("heading", "ours", "values"),
    [("is_correction", "correction", [0, 1]), ("Excluded", "included", [1, 0])],
)
def test_a_plain_tables_flags_go_by_other_headings_too(read, heading, ours, values):
    assert read(table(**{heading: [0, 1]})).trials[ours].tolist() == values


def test_a_users_reversal_and_block_columns_do_not_replace_ours(read):
    sides = ["left"] * 3 + ["right"] * 3
    found = read(table(correct_side=sides, included=1, reversal=1, block=[1, 1, 2, 2, 3, 3]))
    assert found.trials["reversal"].tolist() == [0, 0, 1, 0, 0, 0]
    assert found.unused_columns == ("reversal",) and "own blocks" in found.notes[0]


def test_a_cell_of_two_levels_is_not_given_the_first(read):
    keys = BY_SIDE % '"a"' + '[factors]\ndrug = { column = "d", levels = %s }'
    text = "mouse,side,a,d\nM1,L,1,CNO vehicle\n"
    both = read(text, keys % '{ CNO = "CNO*", vehicle = "*vehicle" }').sessions
    assert "both CNO and vehicle" in both["reason"][0]
    assert read(text, keys % '{ other = "*", CNO = "CNO*" }').sessions["drug"][0] == "CNO"


LISTED = '[session]\nanimal = "animal"\n[trials]\nchoice = "choice"\nreward = { yes = ["paid"] }\n'


@pytest.mark.parametrize(("yes", "no"), [("00:00:05", "00:00:00"), ("2 pellets", "0 pellets")])
def test_a_zero_with_text_records_nothing(read, yes, no):
    found = read(f"animal,choice,paid\nM1,L,{yes}\nM1,R,{no}\n", LISTED)
    assert found.trials["reward"].tolist() == [1, 0]


@pytest.mark.parametrize(("yes", "no"), [("1", "?"), ("1", "miss"), ("pellet", "no pellet")])
def test_text_beside_another_mark_is_not_taken_for_a_yes(read, yes, no):
    (reason,) = read(f"animal,choice,paid\nM1,L,{yes}\nM1,R,{no}\n", LISTED).sessions["reason"]
    assert "could mean yes or no" in reason
