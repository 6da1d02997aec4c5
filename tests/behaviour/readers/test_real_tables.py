"""Public trial tables against their authors' summaries and independent counts."""

import pandas as pd
import pytest

from behaviour.protocols.load import load_protocol
from behaviour.readers.sessions import read_files
from behaviour.tasks.reversal.measures import session_measures
from behaviour.tasks.reversal.quality import flags


@pytest.fixture(scope="module")
def izquierdo(data):
    folder = data / "rat-touchscreen-prl-izquierdo"
    sessions, trials, _ = read_files([folder / "trials.csv.gz"], [load_protocol("izquierdo")])
    sessions = sessions.join(session_measures(trials), on="session_id")
    return folder, sessions, trials


def test_izquierdo_totals(izquierdo):
    _, sessions, trials = izquierdo
    assert (sessions["status"] == "ok").sum() == len(sessions) == 567
    assert sessions.groupby("sex")["animal"].nunique().to_dict() == {"female": 13, "male": 11}
    counts = [
        len(trials),
        trials["choice"].count(),
        trials["correct"].sum(),
        trials["reward"].sum(),
    ]
    assert counts == [107_807, 101_966, 85_799, 76_838]
    assert sessions["omissions"].sum() == 5830 + 11
    joined = trials.merge(sessions[["session_id", "sex", "animal", "phase"]])
    assert joined.groupby("sex")["correct"].mean().round(5).tolist() == [0.82284, 0.85985]
    sides = joined.groupby(["animal", "phase"])["correct_side"].nunique()
    assert (len(sides), (sides == 2).sum()) == (216, 6)


def test_izquierdo_factors(izquierdo):
    _, sessions, trials = izquierdo
    by_phase = sessions.groupby("phase")["reward_probability"].unique().map(list).tolist()
    assert by_phase == [["100"]] * 3 + [["90"]] * 2 + [["80"]] * 2 + [["70"]] * 2
    assert (sessions["drug"].isna() == (sessions["phase"] == "0")).all()
    assert set(sessions["drug"].dropna()) == {"vehicle", "CNO"}
    assert not {"no_reversal", "rewards_inverted"} & set(flags(trials)["flag"])


def test_izquierdo_sessions_equal_the_authors(izquierdo):
    folder, sessions, _ = izquierdo
    days = pd.read_csv(folder / "authors_by_day.csv")
    days.index = (
        days["rati"] + "_phase-" + days["phase"].astype(str) + "_day-" + days["day"].astype(str)
    )
    ours = sessions.set_index("session_id")
    days = days.loc[ours.index]
    assert (ours["trials"] == days["trials"]).sum() == 567
    assert ((ours["proportion_correct"] - days["CorrectPercent"]).abs() < 1e-8).sum() == 567
    assert (ours["rewards"] == days["rew_day"]).sum() == 566
    phases = pd.read_csv(folder / "authors_by_phase.csv", dtype={"phase": str}).set_index(
        ["rati", "phase"]
    )
    summed = sessions.groupby(["animal", "phase"])[["trials", "rewards"]].sum()
    assert (summed.to_numpy() == phases.loc[summed.index, ["trials", "rew"]].to_numpy()).sum(
        axis=0
    ).tolist() == [216, 206]


def test_izquierdo_initiation_omissions_equal_the_authors(izquierdo):
    folder, _, _ = izquierdo
    protocol = load_protocol("izquierdo").model_dump()
    protocol["trials"]["skip"] = {"column": "ChoiceOmission", "yes": 1}
    keys = load_protocol("izquierdo").model_validate(protocol)
    omissions = session_measures(read_files([folder / "trials.csv.gz"], [keys]).trials)["omissions"]
    days = pd.read_csv(folder / "authors_by_day.csv")
    ours = omissions.reindex([f"{d.rati}_phase-{d.phase}_day-{d.day}" for d in days.itertuples()])
    assert (omissions.sum(), (ours.to_numpy() == days["inom_day"]).sum()) == (5830, 553)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("1", (89, 49 / 89, 60, 44 / 59, 18 / 29)),
        ("2", (80, 40 / 80, 59, 40 / 58, 15 / 21)),
        ("4", (246, 133 / 246, 128, 77 / 127, 54 / 118)),
    ],
)
def test_zhukovsky(data, name, expected):
    path = data / "rat-reversal-zhukovsky" / f"{name}.txt"
    found = session_measures(read_files([path], [load_protocol("zhukovsky")]).trials).iloc[0]
    names = ["trials", "proportion_left", "rewards", "win_stay", "lose_shift"]
    assert found[names].tolist() == pytest.approx(expected)


def test_metha(data):
    path = data / "mouse-prl-metha" / "properlycleanarm2.csv"
    sessions, trials, _ = read_files([path], [load_protocol("metha")])
    assert (len(sessions), sessions["animal"].nunique(), len(trials)) == (400, 40, 39_806)
    assert {"1.1", "10.3"} <= set(sessions["animal"])
    assert (trials["correct"].sum(), trials["reward"].sum()) == (31_685, 27_045)
    joined = trials.merge(sessions[["session_id", "phase"]])
    sides = joined.groupby(["phase", "correct_side"]).size().to_dict()
    assert sides == {("learning", "left"): 20_000, ("reversal", "right"): 19_806}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hddm/cavanagh_theta_nn.csv", (3988, 14, 2721, 0)),
        ("hddm/rlddm_data.csv", (5280, 28, 3463, 3008)),
        ("hbayesdm/prl_exampleData.txt", (2000, 20, 1059, 1077)),
    ],
)
def test_other_tools_examples(data, name, expected):
    sessions, trials, _ = read_files([data / name])
    left = (trials["choice"] == "left").sum()
    assert (len(trials), sessions["animal"].nunique(), left, trials["reward"].sum()) == expected
    if "cavanagh" in name:
        assert round(trials["response_time"].mean(), 4) == 1.4023
