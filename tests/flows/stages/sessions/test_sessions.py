"""Which sessions a study counts, whose they are, and when they were."""

import itertools

import numpy as np
import pandas as pd
import pytest

from behaviour.errors import InputError
from behaviour.readers.folders import visible_files
from flows.cli.app import main
from flows.errors import StudyError
from flows.stages.run import run_study
from flows.study import intake
from flows.study.decisions import read_decisions, record_decision
from flows.study.intake import take_inbox
from flows.study.targets import decide
from tests.flows.sessions_inline import run_sessions
from tests.flows.studies import ANIMALS, add_table, make_study, session_table

TWO_TIMEPOINTS = """
[[timepoints]]
name = "pre"
last_day = 2026-03-31
[[timepoints]]
name = "post"
first_day = 2026-04-10
"""


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path / "study")


def column(result, name, table="sessions"):
    return result.tables[table].set_index("session_id")[name].to_dict()


def test_an_original_is_kept_byte_for_byte_and_only_once(study):
    table = session_table("007", "2026-03-02 10:15")
    assert add_table(study, "day.csv", table, lineterminator="\r\n").outcome == "accepted"
    assert add_table(study, "copy.csv", table, lineterminator="\r\n").outcome == "already here"
    (kept,) = visible_files(study.raw)
    assert kept.read_bytes() == (study.root.parent / "uploads" / "day.csv").read_bytes()


def test_a_resaved_copy_and_a_per_box_file_count_once(study):
    first, second = (
        session_table(rat, "2026-03-02 10:15:20", seed=int(rat)) for rat in ("007", "008")
    )
    add_table(study, "combined.csv", first, second)
    add_table(study, "box1.csv", first)
    add_table(study, "resaved.csv", second.assign(started="2026-03-02 10:15"), sep=";")
    result = run_sessions(study)
    assert column(result, "status") == {"007_2026-03-02T1015": "ok", "008_2026-03-02T1015": "ok"}
    assert len(result.tables["trials"]) == 80
    assert result.tables["files"]["copies"].sum() == 2


def test_a_renamed_copy_with_no_date_counts_once(study):
    add_table(study, "day2.csv", session_table("007", seed=1))
    add_table(study, "day2 (1).csv", session_table("007", seed=1), sep="\t")
    add_table(study, "day10.csv", session_table("007", seed=2))
    numbers = column(run_sessions(study), "session")
    assert len(numbers) == 2
    assert numbers["007_day10"] == 2


def test_rounded_latencies_are_a_copy_and_corrected_ones_are_not(study):
    table = session_table("007", "2026-03-02 10:00", response_time=np.arange(40) * 0.0375 + 1)
    add_table(study, "a.csv", table)
    add_table(study, "rounded.csv", table.round(1))
    tables = run_sessions(study).tables
    assert list(tables["trials"]["response_time"]) == pytest.approx(list(table["response_time"]))
    add_table(study, "b.csv", table.assign(response_time=table["response_time"] * 2))
    assert list(run_sessions(study).tables["sessions"]["status"]) == ["conflict"] * 2


def test_the_same_trials_under_another_label_or_date_do_not_pass_unseen(study):
    table = session_table("007", "2026-03-02")
    add_table(study, "a.csv", table)
    add_table(study, "redated.csv", table.assign(started="2026-03-03"))
    assert list(run_sessions(study).tables["sessions"]["flags"]) == ["same_trials"] * 2
    add_table(study, "combined.csv", table.assign(session=1))
    assert list(run_sessions(study).tables["sessions"]["status"]) == ["conflict"] * 2 + ["ok"]


def test_an_excluded_session_does_not_come_back_in_a_mended_copy(study):
    add_table(study, "a.csv", session_table("7", "2026-03-02"))
    record_decision(study, "rename", "7_2026-03-02", "typo", value="007")
    record_decision(study, "exclude", "7_2026-03-02", "feeder jammed")
    add_table(study, "b.csv", session_table("007", "2026-03-02"))
    assert list(run_sessions(study).tables["sessions"]["status"]) == ["excluded"] * 2


def test_an_exclusion_does_not_take_a_later_session_with_the_same_id(study):
    add_table(study, "a.csv", session_table("007", "2026-03-02", seed=1))
    record_decision(study, "exclude", "007_2026-03-02", "feeder jammed")
    add_table(study, "b.csv", session_table("007", "2026-03-02", seed=2))
    held = run_sessions(study)
    assert "Decide on each" in held.problems[0].reason
    jammed, rerun = sorted(column(held, "file").items(), key=lambda pair: pair[1][-5:])
    record_decision(study, "exclude", jammed[0], "feeder jammed")
    record_decision(study, "include", rerun[0], "the rerun")
    assert column(run_sessions(study), "status") == {jammed[0]: "excluded", rerun[0]: "ok"}


def test_a_false_start_gives_way_and_takes_no_number(study):
    add_table(study, "a.csv", session_table("007", "2026-03-02 10:00", trials=12))
    add_table(study, "b.csv", session_table("007", "2026-03-02 10:05"))
    result = run_sessions(study)
    assert column(result, "status") == {
        "007_2026-03-02T1000": "false_start",
        "007_2026-03-02T1005": "ok",
    }
    assert column(result, "session")["007_2026-03-02T1005"] == 1
    assert not result.problems


def test_an_empty_session_is_a_false_start_only_beside_a_real_one(study):
    empty = [
        session_table(rat, "2026-03-02 10:00", trials=2).assign(choice="", reward=0)
        for rat in ("007", "008")
    ]
    add_table(study, "a.csv", *empty, session_table("007", "2026-03-02 10:05"))
    assert column(run_sessions(study), "status") == {
        "007_2026-03-02T1000": "false_start",
        "007_2026-03-02T1005": "ok",
        "008_2026-03-02T1000": "failed",
    }


@pytest.mark.parametrize("second_start", ["10:00", "11:00"])
def test_rival_sessions_are_held_back_until_one_is_renamed(study, second_start):
    add_table(study, "a.csv", session_table("007", "2026-03-02 10:00", seed=1))
    add_table(study, "b.csv", session_table("007", f"2026-03-02 {second_start}", seed=2))
    add_table(study, "c.csv", session_table("007", "2026-03-03 10:00", seed=3))
    held = run_sessions(study)
    sessions = held.tables["sessions"]
    assert list(sessions["status"]) == ["conflict", "conflict", "ok"]
    assert sessions["session"].iloc[2] == 2
    assert len(held.tables["trials"]) == 40
    (problem,) = held.problems
    assert all(name in problem.reason for name in sessions["session_id"][:2])

    mistyped = sessions["session_id"][sessions["file"].str.endswith("b.csv")].item()
    record_decision(study, "rename", mistyped, "box 2 held rat 008", value="008")
    mended = run_sessions(study)
    assert set(column(mended, "status").values()) == {"ok"}
    assert column(mended, "animal")[mistyped] == "008"


def test_an_excluded_rival_does_not_shift_the_numbers(study):
    for seed, start in enumerate(["02 09:00", "02 10:00", "03 10:00", "04 10:00"]):
        add_table(study, f"{seed}.csv", session_table("007", f"2026-03-{start}", seed=seed))
    record_decision(study, "exclude", "007_2026-03-02T0900", "a test of the box")
    record_decision(study, "exclude", "007_2026-03-03T1000", "feeder jammed")
    result = run_sessions(study)
    analysed = result.tables["sessions"].query("status == 'ok'")
    assert list(analysed["session"]) == [1, 3]
    assert "feeder jammed" in column(result, "reason")["007_2026-03-03T1000"]


def test_two_sessions_a_day_can_be_the_design(tmp_path):
    study = make_study(tmp_path / "study", "[sessions]\nper_day = 2")
    for hour in (15, 9):
        add_table(study, f"{hour}.csv", session_table("007", f"2026-03-02 {hour}:00", seed=hour))
    assert column(run_sessions(study), "session") == {
        "007_2026-03-02T0900": 1,
        "007_2026-03-02T1500": 2,
    }


def test_an_unknown_animal_is_named_with_the_nearest_and_picked_up_later(study):
    add_table(study, "a.csv", session_table("8", "2026-03-02 10:00"))
    (problem,) = run_sessions(study).problems
    assert "'8' is not in the animals table. The nearest ID is '008'" in problem.reason
    (study.root / "animals.csv").write_text(ANIMALS + "8,M,b\n")
    assert list(run_sessions(study).tables["sessions"]["status"]) == ["ok"]


def test_time_points_and_numbers_do_not_depend_on_the_order_of_arrival(tmp_path):
    days = {"2026-03-30": "pre", "2026-03-31": "pre", "2026-04-10": "post"}
    for attempt, order in enumerate(list(itertools.permutations(days))[::2]):
        study = make_study(tmp_path / str(attempt), TWO_TIMEPOINTS)
        for name, day in enumerate(order):
            add_table(study, f"{name}.csv", session_table("007", f"{day} 23:30", seed=name))
        sessions = run_sessions(study).tables["sessions"]
        assert list(sessions["timepoint"]) == list(days.values())
        assert list(sessions["session"]) == [1, 2, 1]


def test_time_points_by_age(tmp_path):
    settings = (
        '[[timepoints]]\nname = "young"\nmax_age_days = 60\n'
        '[[timepoints]]\nname = "old"\nmin_age_days = 90\n'
    )
    animals = "animal,birth_date\n007,2026-01-01\n008,2025-12-02\n009,2025-12-31\n010,\n"
    study = make_study(tmp_path / "study", settings, animals)
    rats = ("007", "008", "009", "010")
    add_table(study, "a.csv", *(session_table(rat, "2026-03-02", seed=int(rat)) for rat in rats))
    sessions = run_sessions(study).tables["sessions"]
    assert list(sessions["timepoint"].fillna("")) == ["young", "old", "", ""]
    assert list(sessions["status"]) == ["ok", "ok", "excluded", "failed"]


def test_the_thesis_preset_keeps_three_sessions_up_to_the_fourth_reversal(tmp_path):
    study = make_study(tmp_path / "study", 'preset = "thesis"')
    days = [
        session_table("007", f"2026-03-0{day} 10:00", trials=70, seed=day) for day in range(1, 6)
    ]
    add_table(study, "a.csv", *days)
    for action in ("exclude", "include"):  # Undoing an exclusion does not overrule the preset.
        record_decision(study, action, "007_2026-03-04T1000", "a change of mind")
    tables = run_sessions(study).tables
    assert list(tables["sessions"]["status"]) == ["ok"] * 3 + ["excluded"] * 2
    assert list(tables["trials"]["included"]) == ([True] * 40 + [False] * 30) * 3
    whole = tables["measures"][tables["measures"]["block"].isna()]
    assert list(whole.query("measure == 'reversals'")["value"]) == [4] * 3
    accuracy = whole.query("measure == 'proportion_correct'")["value"]
    expected = [(day["choice"] == day["correct_side"])[:40].mean() for day in days[:3]]
    assert list(accuracy) == pytest.approx(expected)


def test_a_flag_excludes_only_when_asked_and_a_person_can_overrule_it(study):
    add_table(study, "a.csv", session_table("007", "2026-03-02 10:00").assign(choice="left"))
    assert list(run_sessions(study).tables["sessions"]["status"]) == ["flagged"]
    (study.root / "study.toml").write_text('[sessions]\nexclude_flags = ["side_bias"]')
    assert list(run_sessions(study).tables["sessions"]["status"]) == ["excluded"]
    record_decision(study, "include", "007_2026-03-02T1000", "it is what we study")
    assert list(run_sessions(study).tables["sessions"]["status"]) == ["flagged"]


def test_a_gap_is_measured_against_the_animals_run_alongside(tmp_path):
    days = {"a": [2, 3, 4], "b": [2, 3, 4], "c": [2, 4], "d": [9, 10], "e": [9, 10], "f": []}
    study = make_study(tmp_path / "study", animals="\n".join(["animal", *days]))
    tables = [session_table(rat, f"2026-03-{day:02} 10:00") for rat in days for day in days[rat]]
    add_table(study, "all.csv", *tables)
    result = run_sessions(study)
    missing = result.tables["missing_sessions"]
    assert missing[["animal", "expected"]].to_numpy().tolist() == [["c", "2026-03-03"]]
    said = [getattr(block, "text", "") for block in result.sections[0].blocks]
    assert "These animals have no sessions: f." in said


def test_a_table_gives_sessions_their_factors(tmp_path):
    study = make_study(tmp_path / "study", '[sessions]\nfactor_table = "doses.csv"')
    add_table(
        study, "a.csv", *(session_table("007", f"2026-03-{day} 10:00") for day in (20, 21, 22))
    )
    doses = study.root / "doses.csv"
    doses.write_text("Animal;Date;Dose\n007;21/03/2026;high\n007;20/03/2026;vehicle\n")
    assert list(run_sessions(study).tables["sessions"]["dose"].fillna("")) == [
        "vehicle",
        "high",
        "",
    ]
    doses.write_text("session_id,dose\n007_2026-03-20T100,high\n")
    with pytest.raises(StudyError, match="line 2: this row names no session"):
        run_sessions(study)
    doses.write_text("animal,date,dose\n007,2026-03-20,high\n007,2026-03-12,low\n")
    with pytest.raises(StudyError, match="line 3: this row names no session"):
        run_sessions(study)
    doses.write_text("animal,date,dose\n007,2026-03-20,high\n007,2026-03-20,low\n")
    with pytest.raises(StudyError, match=r"doses\.csv, line 3"):
        run_sessions(study)


def test_a_file_that_contradicts_the_animals_table_is_held_back(study):
    (study.protocols / "lab.toml").write_text(
        '[session]\nanimal = "animal"\n[factors]\nsex = "sex"\nroom = "room"\n'
        '[trials]\nchoice = "choice"\nreward = "reward"\n'
    )
    add_table(study, "a.csv", *(session_table(r, sex="female", room="B") for r in ("007", "008")))
    sessions = run_sessions(study).tables["sessions"]
    assert list(sessions["status"] == "conflict") == [False, True]
    assert list(sessions["room"]) == ["B", "B"]


def test_the_inbox_keeps_what_it_refuses(study):
    session_table("007").to_csv(study.inbox / "good.csv", index=False)
    (study.inbox / "bad.csv").write_bytes(b"\0\1\2")
    outcomes = {verdict.name: verdict.outcome for verdict in take_inbox(study)}
    assert outcomes == {"bad.csv": "refused", "good.csv": "accepted"}
    assert [path.name for path in visible_files(study.inbox)] == ["bad.csv"]
    assert [path.name for path in visible_files(study.raw)] == ["good.csv"]


def test_decisions_are_checked_appended_and_undone(study, capsys):
    folder = str(study.root)
    assert main(["exclude", folder, "07", "--reason", "ill"]) == 1
    assert "Did you mean '007'" in capsys.readouterr().err
    assert main(["exclude", folder, "007", "--reason", '=1+1, "ill"', "--who", "night shift"]) == 0
    assert read_decisions(study).excluded == {"007": 'Excluded by night shift: =1+1, "ill"'}
    first = study.decisions.read_text()
    assert main(["include", folder, "007", "--reason", "recovered"]) == 0
    assert study.decisions.read_text().startswith(first)
    assert read_decisions(study).exclusion("007") is None
    assert list(pd.read_csv(study.decisions)["action"]) == ["exclude", "include"]


def test_an_exclusion_that_no_longer_names_anything_is_a_problem(study):
    record_decision(study, "exclude", "007_2026-03-02T1000", "feeder jammed")
    (problem,) = run_study(study.root).record.problems
    assert problem.subject == "decisions.csv"


def corrected_study(study):
    table = session_table("007", "2026-03-02")
    add_table(study, "trials.csv", table)
    add_table(study, "trials_corrected.csv", table.assign(included=[0] * 20 + [1] * 20))
    files = column(run_sessions(study), "file")
    return sorted(files, key=lambda session: len(files[session]))


def test_a_corrected_export_is_a_conflict_until_one_version_is_excluded(study):
    original, corrected = corrected_study(study)
    held = run_sessions(study)
    assert set(column(held, "reason_code").values()) == {"versions_differ"}
    assert "differ in `included`" in held.problems[-1].reason
    assert held.tables["files"]["copies"].sum() == 0
    record_decision(study, "exclude", original, "replaced")
    settled = run_sessions(study)
    assert column(settled, "status") == {original: "excluded", corrected: "ok"}
    assert list(settled.tables["trials"]["trial"]) == list(range(21, 41))
    assert column(settled, "session")[corrected] == 1
    assert "20 trials that their files marked" in settled.methods[0]


@pytest.mark.parametrize(
    ("action", "status", "animal"),
    [("exclude", "excluded", "007"), ("include", "conflict", "007"), ("rename", "conflict", "008")],
)
def test_a_stored_decision_on_a_session_holds_for_each_version(study, action, status, animal):
    corrected_study(study)
    record_decision(study, action, "007_2026-03-02", "before the correction", value=animal)
    sessions = run_sessions(study).tables["sessions"]
    assert sessions[["status", "animal"]].to_numpy().tolist() == [[status, animal]] * 2


def test_named_sessions_go_by_their_file_and_undated_time_points_by_the_settings(tmp_path):
    study = make_study(
        tmp_path / "study", '[[timepoints]]\nname = "pre"\n[[timepoints]]\nname = "post"\n'
    )
    names = ["training", "retention", "reversal"]
    for number, timepoint in enumerate(["post", "pre"]):
        tables = [
            session_table("007", seed=3 * number + n, session=name, timepoint=timepoint)
            for n, name in enumerate(names)
        ]
        add_table(study, f"{timepoint}.csv", *tables)
    sessions = run_sessions(study).tables["sessions"]
    assert list(sessions["session_id"]) == [
        f"007_timepoint-{timepoint}_session-{name}"
        for timepoint in ("pre", "post")
        for name in names
    ]
    assert list(sessions["session"]) == [1, 2, 3] * 2
    assert sessions[["order_known", "timepoint_order_known"]].all(axis=None)


def test_an_unknown_order_is_reported_and_no_session_is_then_called_the_first(study):
    add_table(study, "training.csv", session_table("007", seed=1))
    add_table(study, "reversal.csv", session_table("007", seed=2))
    result = run_sessions(study)
    assert list(result.tables["sessions"]["order_known"]) == [False, False]
    (warning,) = [b.text for b in result.sections[0].blocks if getattr(b, "warning", False)]
    assert "order of the sessions of 007 is not known" in warning
    (study.root / "study.toml").write_text("[sessions]\nfirst_sessions = 1")
    assert set(column(run_sessions(study), "reason_code").values()) == {"first_sessions_unknown"}


def test_unused_columns_are_in_the_verdict_and_the_files_table(study):
    verdict = add_table(study, "a.csv", session_table("007", weight=300, cocaine=1))
    assert verdict.unused_columns == ("weight", "cocaine") and "'cocaine'" in verdict.detail
    assert list(run_sessions(study).tables["files"]["unused_columns"]) == ["weight; cocaine"]


@pytest.mark.parametrize("name", ["model", "flags", "litter", "estimate"])
def test_a_factor_table_cannot_replace_one_of_our_columns(tmp_path, name):
    study = make_study(tmp_path / "study", '[sessions]\nfactor_table = "doses.csv"')
    add_table(study, "a.csv", session_table("007", "2026-03-02"))
    (study.root / "doses.csv").write_text(f"animal,date,{name}\n007,2026-03-02,mine\n")
    with pytest.raises(InputError, match=name):
        run_sessions(study)


def test_what_will_never_be_read_does_not_lie_unseen(study, tmp_path, monkeypatch):
    (study.inbox / "day.csv.part").write_text("animal,choice")
    for folder in (study.inbox, study.raw):
        (folder / "linked").symlink_to(tmp_path)
    assert [verdict.reason_code for verdict in take_inbox(study, 0)] == ["not_followed"]
    monkeypatch.setattr(intake, "ABANDONED_SECONDS", 0)
    assert [verdict.reason_code for verdict in take_inbox(study, 0)][1:] == ["unfinished"]
    assert [problem.subject for problem in run_sessions(study).problems] == ["raw/linked"]


def test_include_is_refused_where_it_could_do_nothing(study, monkeypatch):
    add_table(study, "a.csv", session_table("stranger", "2026-03-02"))
    tables = run_sessions(study).tables
    monkeypatch.setattr(type(study), "result_table", lambda _, name: tables.get(name, ()))
    with pytest.raises(StudyError, match="not in the animals table"):
        decide(study, "include", "stranger_2026-03-02", "it is ours")


def test_the_suffixes_that_stored_decisions_name_never_change(study):
    for name, choice, latency in [("a", "left", 1.5), ("b", "left", 2.5), ("c", "right", 1.5)]:
        row = {"animal": "007", "date": "2026-03-02", "choice": choice, "reward": 1}
        add_table(study, f"{name}.csv", pd.DataFrame([row | {"response_time": latency}]))
    suffixes = {name.removeprefix("007_2026-03-02") for name in column(run_sessions(study), "file")}
    assert suffixes == {"~815f3e-1.5000", "~815f3e-2.5000", "~7c72e0"}  # as format 1 first gave
