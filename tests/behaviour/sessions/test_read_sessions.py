"""Copies, versions, conflicts, order and factors, from files to `read_sessions`."""

import numpy as np
import pandas as pd
import pytest

import behaviour
from behaviour.errors import InputError
from behaviour.protocols.load import parse_protocol
from behaviour.readers.sessions import read_files
from tests.flows.studies import session_table

WITH_FACTOR = """
[session]
animal = "animal"
date = "started"
[factors]
{} = "mine"
[trials]
choice = "choice"
reward = "reward"
correct_side = "correct_side"
"""


@pytest.fixture
def read(tmp_path):
    def read(protocol=None, **tables):
        for name, table in tables.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        paths = [tmp_path / f"{name}.csv" for name in tables]
        return behaviour.read_sessions(paths, protocol, quiet=True)

    return read


def timed(started="2026-03-02", seed=0):
    times = np.random.default_rng(seed).uniform(0.3, 4, (2, 60)).round(3)
    table = session_table("R1", started, trials=60, seed=seed)
    return table.assign(response_time=times[0], collection_time=times[1])


def edited(table, column, value, row=7):
    table = table.copy()
    table.loc[row, column] = value
    return table


def flipped(table, column, one, other, row=7):
    return edited(table, column, other if table.at[row, column] == one else one, row)


CORRECTIONS = {
    "included": lambda t: edited(t.assign(included=1), "included", 0),
    "correction": lambda t: edited(t.assign(correction=0), "correction", 1),
    "one latency": lambda t: edited(t, "response_time", 1.234),
    "one latency blanked": lambda t: edited(t, "response_time", np.nan),
    "every latency": lambda t: t.assign(response_time=(t["response_time"] + 0.01).round(3)),
    "another latency": lambda t: edited(t, "collection_time", 9.5),
    "one reward": lambda t: flipped(t, "reward", 0, 1),
    "every reward": lambda t: t.assign(reward=1 - t["reward"]),
    "one choice": lambda t: flipped(t, "choice", "left", "right"),
    "a row removed": lambda t: t.drop(index=30),
    "the start removed": lambda t: t[10:],
}
COPIES = {
    "the same": lambda t: t,
    "columns reordered": lambda t: t[t.columns[::-1]],
    "rounded": lambda t: t.round(1),
    "untimed": lambda t: t.drop(columns=["response_time", "collection_time"]),
    "all included": lambda t: t.assign(included=1),
    "with a note": lambda t: t.assign(note="checked"),
}


@pytest.mark.parametrize("started", ["2026-03-02", None])
@pytest.mark.parametrize("correct", CORRECTIONS.values(), ids=CORRECTIONS)
def test_a_corrected_export_is_a_conflict(read, correct, started):
    found = read(a=timed(started), b=correct(timed(started)), c=session_table("R2"))
    assert list(found.sessions["reason_code"]) == ["versions_differ"] * 2 + [""]
    assert found.sessions["session_id"].is_unique and set(found.trials["animal"]) == {"R2"}
    (problem,) = found.problems
    assert "a.csv and b.csv" in problem


@pytest.mark.parametrize("started", ["2026-03-02", None])
@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_a_copy_counts_once_and_the_fullest_stands(read, copy, started):
    table = timed(started)
    for found in (read(a=table, b=copy(table)), read(a=copy(table), b=table)):
        assert list(found.sessions["status"]) == ["ok", "duplicate"] and not found.problems
        assert found.sessions["session_id"].is_unique
        assert list(found.trials["response_time"]) == list(table["response_time"])


def test_a_versions_id_does_not_depend_on_the_other_files(read):
    versions = {"a": timed(), "b": edited(timed(), "response_time", 1.234)}
    other = session_table("R2", initiation_time=1.0, included=1)
    few = read(**versions, c=session_table("R2")).sessions["session_id"]
    many = read(c=other, b=versions["b"], a=versions["a"]).sessions["session_id"]
    assert set(few) == set(many)


def test_undated_sessions_that_only_look_alike_are_both_kept(read):
    alternating = session_table("R1").assign(choice=["left", "right"] * 20)
    found = read(day1=alternating, day2=alternating.assign(reward=1), day3=timed(None))
    assert list(found.sessions["session"]) == [1, 2, 3]


def test_an_animal_that_keeps_to_one_side_has_not_repeated_a_session(read):
    days = {f"day{n}": session_table("R1", response_time=n).assign(choice="left") for n in (1, 2)}
    assert list(read(**days).sessions["status"]) == ["ok", "ok"]


def test_two_files_that_claim_one_session_conflict_but_two_times_of_day_do_not(read):
    found = read(
        a=timed(), b=timed(seed=1), c=timed("2026-03-03 9:00", 2), d=timed("2026-03-03 15:00", 3)
    )
    assert list(found.sessions["reason_code"]) == ["rival_sessions"] * 2 + [""] * 2


def test_files_of_one_name_go_by_their_folders(tmp_path):
    for week in (10, 2):
        (tmp_path / f"week{week}").mkdir()
        timed(None, week).to_csv(tmp_path / f"week{week}/R1.csv", index=False)
    sessions = behaviour.read_sessions(str(tmp_path)).sessions
    assert [file.split("/")[-2] for file in sessions["file"]] == ["week2", "week10"]
    assert list(sessions["session"]) == [1, 2] and sessions["order_known"].all()


def test_a_file_of_one_session_keeps_its_name_as_id_and_goes_by_its_number(read):
    found = read(
        last=timed(None, 1).assign(session_num=2), start=timed(None, 2).assign(session_num=1)
    )
    assert list(found.sessions["session_id"]) == ["R1_start", "R1_last"] and not found.notes


def test_named_sessions_keep_the_order_of_the_fullest_export(read):
    names = ["training", "retention", "reversal"]
    tables = [session_table("R1", seed=n, session=name) for n, name in enumerate(names)]
    found = read(a=tables[2], b=tables[0], everything=pd.concat(tables))
    assert list(found.trials["session_id"].unique()) == [f"R1_session-{name}" for name in names]
    assert "order_known" not in found.trials


def test_a_shuffled_table_gives_named_sessions_no_order_and_numbered_ones_theirs(read):
    def shuffled(labels):
        tables = [
            session_table("R1", seed=n, session=x, trial=range(1, 41)) for n, x in enumerate(labels)
        ]
        return read(a=pd.concat(tables).sample(frac=1, random_state=0)).sessions

    assert not shuffled(["training", "retention", "reversal"])["order_known"].any()
    numbered = shuffled([1, 2, 10])
    assert list(numbered["label"]) == ["session-1", "session-2", "session-10"]
    assert numbered["order_known"].all()


def test_time_points_do_not_go_by_the_alphabet(read):
    pre, post = (session_table("R1", seed=len(t), timepoint=t, day=1) for t in ("pre", "post"))
    assert list(read(a=pd.concat([pre, post])).trials["timepoint"].unique()) == ["pre", "post"]
    assert not read(a=pre, b=post).trials["timepoint_order_known"].any()


def test_an_unknown_order_is_said_and_marked_on_the_trials(read):
    found = read(training=timed(None, 1), reversal=timed(None, 2), other=session_table("R2"))
    known = found.trials.groupby("session_id", sort=False)["order_known"].all()
    assert list(known.items()) == [
        ("R1_training", False),
        ("R1_reversal", False),
        ("R2_other", True),
    ]
    assert "order of the sessions of R1 is not known" in found.notes[0]


def test_a_failed_session_leaves_the_others_their_order(read):
    empty = session_table("R1", trials=2).assign(choice="", reward=0)
    found = read(day2=timed(None, 2), stray=empty, other=empty, day1=timed(None, 1))
    assert list(found.trials["session_id"].unique()) == ["R1_day1", "R1_day2"]
    assert "order_known" not in found.trials and len(found.problems) == 2


@pytest.mark.parametrize("name", ["block", "choice", "measure", "value", "model"])
def test_a_factor_with_one_of_our_names_is_kept_beside_ours(read, name):
    table = session_table("R1", "2026-03-02", mine="x")
    plain = read(parse_protocol(WITH_FACTOR.format("dose")), a=table)
    found = read(parse_protocol(WITH_FACTOR.format(name)), a=table)
    assert found.factors == (f"session_{name}",) and f"'session_{name}'" in found.notes[0]
    for make in (lambda trials: trials, lambda trials: behaviour.measures(trials, on_note=len)):
        ours = make(found.trials).rename(columns={f"session_{name}": "dose"})
        pd.testing.assert_frame_equal(ours, make(plain.trials))


def test_files_must_agree_on_an_animals_sex_however_they_spell_it(read):
    protocol = parse_protocol(WITH_FACTOR.format("sex"))
    first, second = (session_table("R1", f"2026-03-0{day}", seed=day) for day in (2, 3))
    other = session_table("R2", "2026-03-02", mine="male")
    agreed = read(protocol, a=first.assign(mine="F"), b=second.assign(mine="female"), c=other)
    assert list(agreed.sessions["sex"]) == ["female", "female", "male"]
    found = read(protocol, a=first.assign(mine="F"), b=second.assign(mine="M"), c=other)
    assert list(found.sessions["reason_code"]) == ["trait_changes"] * 2 + [""]


def test_one_dose_has_one_spelling_across_files(read):
    tables = {
        f"d{day}": session_table("R1", f"2026-03-0{day}", seed=day, mine=dose)
        for day, dose in enumerate(["0.5", "0.50", "1"], 1)
    }
    found = read(parse_protocol(WITH_FACTOR.format("dose")), **tables)
    assert list(found.sessions["dose"]) == ["0.5", "0.5", "1"]


def test_nothing_that_was_left_out_passes_in_silence(tmp_path):
    timed().assign(weight=300, included=[0] * 5 + [1] * 55).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "b.csv").touch()
    with pytest.warns(UserWarning, match=r"(?s)b\.csv: it is empty.*'weight'.*Left out 5 trials"):
        found = behaviour.read_sessions(tmp_path)
    assert len(found.trials) == 55 and found.unused_columns == {"a.csv": ("weight",)}
    with pytest.raises(InputError, match="is empty"):
        behaviour.read_sessions(tmp_path / "b.csv")


def test_read_files_warns_of_a_conflict(read, tmp_path):
    read(a=timed(), b=timed(seed=1), c=session_table("R2"))
    with pytest.warns(UserWarning, match="Conflict"):
        sessions, trials, factors = read_files(sorted(tmp_path.iterdir()))
    assert (len(sessions), set(trials["session_id"]), factors) == (3, {"R2_c"}, ())


def test_measures_need_only_the_trials_in_any_order(read):
    table = timed()
    trials = read(a=table).trials.sample(frac=1, random_state=0)
    whole = behaviour.measures(trials, on_note=len).query("block.isna()").set_index("measure")
    stayed = (table["choice"].shift(-1) == table["choice"])[:-1]
    assert whole.at["win_stay", "value"] == pytest.approx(stayed[table["reward"][:-1] == 1].mean())
    with pytest.raises(InputError, match="twice"):
        behaviour.measures(pd.concat([trials, trials]))


def test_the_trials_carry_their_protocols_settings(read):
    protocol = parse_protocol(WITH_FACTOR.format("dose") + "[settings]\nmin_choices = 99\n")
    trials = read(protocol, a=timed().assign(mine="x")).trials
    with pytest.warns(UserWarning, match="fewer than 99"):
        behaviour.measures(trials[trials["trial"] > 1])
