import io
import tomllib

import pandas as pd
import pytest

from behaviour.protocols.load import parse_protocol
from behaviour.readers.klimbic_writer import write_klimbic
from flows.cli.app import main

PLAIN = "Rat,Day,choice,reward\n007,1,L,1\n007,1,L,0\n007,1,R,1\n007,2,R,0\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.csv").write_text(PLAIN)

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"animal": str})


def test_inspect_lists_sessions(run):
    status, out, _ = run("inspect", "plain.csv")
    assert (status, list(table(out))[:4]) == (0, ["format", "animal", "started", "records"])
    assert table(out)[["animal", "records"]].to_numpy().tolist() == [["007", 3], ["007", 1]]


def test_trials_and_measures_repeat_the_sessions_keys(run):
    trials = table(run("trials", "plain.csv")[1])
    assert trials["session"].tolist() == [1, 1, 1, 2] and set(trials["animal"]) == {"007"}
    _, out, err = run("measures", "plain.csv")
    assert table(out).query("measure == 'lose_shift'")["value"].tolist() == [1]
    assert "Flagged 007_day-1: 3 choices" in err


def test_printed_trials_can_be_read_again(run, tmp_path):
    out = run("trials", "plain.csv")[1]
    (tmp_path / "again.csv").write_text(out)
    again = table(run("trials", "again.csv")[1])
    assert list(again.pop("source_trial")) == list(again["trial"])
    pd.testing.assert_frame_equal(again.iloc[:, 1:], table(out).iloc[:, 1:])


def test_measures_leave_out_the_trials_that_are_not_included(run, tmp_path):
    (tmp_path / "cut.csv").write_text("animal,choice,reward,included\nR1,L,1,TRUE\nR1,R,0,FALSE\n")
    for options, trials in (([], 1), (["--every-trial"], 2)):
        measures = table(run("measures", "cut.csv", *options)[1]).set_index("measure")
        assert measures.at["trials", "value"] == trials


@pytest.mark.parametrize("task", ["reward", "pavlovian", "choice-value"])
def test_a_starter_for_another_task_lacks_only_its_names(run, task):
    out = run("inspect", "plain.csv", "--starter", "--task", task)[1]
    assert parse_protocol(out.replace('"?"', '"name"')).task == task


def test_a_bad_file_stops_no_other_but_sets_the_status(run, tmp_path):
    (tmp_path / "empty.csv").touch()
    status, out, err = run("trials", "empty.csv", "plain.csv", "absent.csv")
    assert (status, len(table(out))) == (1, 4)
    assert "empty.csv: it is empty" in err and "absent.csv: it cannot be opened" in err


def test_a_protocol_that_was_asked_for_is_never_quietly_passed_over(run):
    status, out, err = run("trials", "--protocol", "izquierdo", "plain.csv")
    assert (status, out) == (1, "")
    assert "'izquierdo' does not fit" in err


def test_from_an_unknown_file_to_trials_by_way_of_the_starter(run, tmp_path):
    trials = pd.DataFrame(
        {"session_id": "s", "choice": ["left", "right"], "reward": [1, 0], "correct_side": "left"}
    )
    session = {"session_id": ["s"], "animal": "R1", "started": "2024-03-01", "program": 'Our "PRL"'}
    write_klimbic(tmp_path / "box.csv", pd.DataFrame(session), trials)
    status, _, err = run("trials", "box.csv")
    assert status == 1 and "--starter" in err
    assert (
        "Stage (5) Touch Window"
        in table(run("inspect", "box.csv", "--details")[1])["name"].tolist()
    )

    starter = run("inspect", "box.csv", "--starter")[1]
    (tmp_path / "ours.toml").write_text(starter)
    assert "trials.choice.column" in run("trials", "box.csv", "--protocol", "ours.toml")[2]
    for old, new in [
        ('"?", left = 1, right = 2', '"Stage (5) Touch Window", left = "W(1)", right = "W(2)"'),
        ('"?", yes = 1, no = 0', '"Stage (15) Entry", yes = ">0", no = 0'),
    ]:
        starter = starter.replace(old, new, 1)
    (tmp_path / "ours.toml").write_text(starter)
    status, out, _ = run("trials", "box.csv", "--protocol", "ours.toml")
    assert (status, table(out)["choice"].tolist(), table(out)["reward"].tolist()) == (
        0,
        ["left", "right"],
        [1, 0],
    )


@pytest.mark.parametrize(
    "pattern",
    [
        "klimbic-jbt/05*",
        "medpc-time-event/*",
        "abet-raw/pd*.xml",
        "abet-raw/pd*0.csv",
        "abet-report-l*/W*",
        "abet-report-stacked/*",
        "abet-report-xml/*",
        "rat-reversal-z*/1.txt",
    ],
)
def test_every_real_container_gives_a_starter_that_is_valid_toml(run, shared, pattern):
    status, out, _ = run(
        "inspect", next((shared / "data" / "behaviour").glob(pattern)), "--starter"
    )
    assert status == 0 and "choice" in tomllib.loads(out)["trials"]


@pytest.mark.parametrize(
    ("pattern", "protocol", "mice"),
    [("abet-report-l*/W*", "abet-location-reversal", 19), ("mouse*/properly*", "metha", 40)],
)
def test_real_mice_reach_parameters_through_a_protocol_alone(run, shared, pattern, protocol, mice):
    path = next((shared / "data" / "behaviour").glob(pattern))
    status, out, _ = run("fit", path, "--protocol", protocol, "--model", "ql3")
    kappa = table(out).query("parameter == 'kappa'")
    assert (status, kappa["animal"].nunique()) == (0, mice)
    assert kappa["estimate"].notna().all()
