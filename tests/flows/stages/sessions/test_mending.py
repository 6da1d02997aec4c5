"""Mistakes that are mended: decisions, withdrawals, cut copies and corrected exports."""

import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from behaviour.readers.klimbic_writer import write_klimbic
from flows.cli.app import main
from flows.study.intake import add_paths, inbox_refusals, take_inbox
from flows.study.raw_files import longer_copies
from flows.study.targets import decide, known_targets, withdraw_file
from tests.flows.sessions_inline import LAB_DAYS, InlineRunner, lab_study, run_sessions, settle
from tests.flows.studies import add_table, make_study, session_table

D2 = (LAB_DAYS / "d2.csv").read_bytes()
FIFTH_HEADER = D2.index(b"Subject Id,R05")
CUTS = {
    "in a session": 48219,
    "at the end of a line": D2.index(b"\n", 48219) + 1,
    "in an ID": FIFTH_HEADER + len(b"Subject Id,R0"),
    "in a date": D2.rindex(b"Date,", 0, FIFTH_HEADER) + 9,
    "between sessions": D2.rindex(b"STARTDATA", 0, FIFTH_HEADER),
}
HEADER = "when,who,action,target,value,reason\n"


@pytest.fixture
def study(tmp_path):
    return lab_study(tmp_path / "study")


def add(study, name, content=None):
    path = study.root.parent / name
    path.write_bytes((LAB_DAYS / name).read_bytes() if content is None else content)
    (verdict,) = add_paths(study, [path])
    return verdict


def command(study, action, *words):
    return main([action, str(study.root), *words, "--reason", "a slip"])


def statuses(study):
    return sorted(settle(study).sessions[["animal", "status"]].itertuples(index=False, name=None))


ALL_OK = [(f"R0{rat}", "ok") for rat in range(1, 9)]


@pytest.mark.parametrize("stored", [False, True], ids=["bound", "as format 1 stores it"])
def test_a_correction_stays_when_another_session_with_its_id_arrives(study, stored):
    add(study, "d4_box4.csv")
    if stored:
        (study.root / "uploads.csv").unlink()
        row = "2020-01-01T10:00:00+00:00,me,rename,R01_2026-12-31T0930,R04,box 4\n"
        study.decisions.write_text(HEADER + row)
    else:
        settle(study)
        assert command(study, "rename", "R01_2026-12-31T0930", "R04") == 0
    add(study, "d4_rest.csv")
    assert statuses(study) == ALL_OK
    result = run_sessions(study)
    assert "(box 4)" in result.tables["sessions"].set_index("animal").at["R04", "file_place"]
    assert not result.problems


@pytest.mark.parametrize("cut", CUTS)
def test_a_whole_copy_replaces_a_cut_one(study, cut):
    add(study, "d2_cut.csv", D2[: CUTS[cut]])
    add(study, "d2.csv")
    result = run_sessions(study)
    assert list(result.tables["sessions"]["session_id"].str.len()) == [19] * 8
    assert set(result.tables["sessions"]["status"]) == {"ok"} and not result.problems


def test_of_a_cut_files_exclusions_only_those_of_whole_sessions_stay(study):
    add(study, "d2_cut.csv", D2[:48219])
    settle(study)
    command(study, "exclude", "R05_2026-12-29T1045")
    command(study, "exclude", "R02_2026-12-29T0930")
    add(study, "d2.csv")
    assert [each for each in statuses(study) if each[1] != "ok"] == [("R02", "excluded")]
    tables = run_sessions(study).tables
    assert list(tables["session_decisions"]["session_id"].isna()) == [True, False]
    assert sorted(tables["files"]["status"]) == ["ok", "replaced"]


def test_an_id_corrected_on_a_cut_session_is_corrected_in_the_whole(study):
    mistyped = D2.replace(b"Subject Id,R05", b"Subject Id,R55")
    add(study, "d2_cut.csv", mistyped[:48219])
    settle(study)
    command(study, "rename", "R55_2026-12-29T1045", "R05")
    add(study, "d2.csv", mistyped)
    assert statuses(study) == ALL_OK


def test_a_sound_session_in_another_export_replaces_a_damaged_one(study):
    add(study, "d2_cut.csv", D2[:48219])
    add(study, "again.csv", D2.replace(b"\r\n", b"\n"))
    assert statuses(study) == ALL_OK


def test_a_file_cut_in_its_first_header_is_refused_as_cut(study):
    assert add(study, "d2.csv", D2[:40]).reason_code == "cut_short"


def test_a_stalled_inbox_copy_gives_way_to_the_whole(tmp_path):
    study = make_study(tmp_path / "study")
    whole = session_table("007", "2026-03-02").to_csv(index=False).encode()
    (study.inbox / "day.csv").write_bytes(whole[: whole.index(b"\n", 500) + 1])
    take_inbox(study, 0)
    (study.inbox / "day.csv").write_bytes(whole[: whole.index(b"\n", 700) + 6])
    assert [verdict.reason_code for verdict in take_inbox(study, 0)] == ["cut_short"]
    assert "cut short" in inbox_refusals(study)[0][1]
    add(study, "day.csv", whole)
    assert [verdict.outcome for verdict in take_inbox(study, 0)] == ["already here"]
    assert not list(study.inbox.iterdir()) and not inbox_refusals(study)
    assert settle(study).sessions[["trials", "status"]].to_numpy().tolist() == [[40, "ok"]]


def test_the_inbox_and_add_take_zips(study):
    for name, members in {"good": ["d1.csv"], "mixed": ["d2.csv", "animals.csv"]}.items():
        with zipfile.ZipFile(study.inbox / f"{name}.zip", "w") as archive:
            for member in members:
                archive.write(LAB_DAYS / member, member)
    (refusal,) = [verdict for verdict in take_inbox(study, 0) if verdict.outcome == "refused"]
    assert refusal.name == "mixed.zip" and "animals.csv" in refusal.detail
    assert [path.name for path in study.inbox.iterdir()] == ["mixed.zip"]
    assert len(settle(study).sessions) == 16
    assert [v.outcome for v in add_paths(study, study.inbox.iterdir())] == [
        "already here",
        "refused",
    ]


def test_a_corrected_export_is_offered_and_the_old_one_withdrawn_and_brought_back(tmp_path, capsys):
    study = make_study(tmp_path / "study")
    old = [session_table(rat, "2026-03-02", seed=int(rat)) for rat in ("007", "008", "009")]
    first = add_table(study, "trials.csv", *old).file
    settle(study)
    command(study, "exclude", "008_2026-03-02")
    new = [
        table.assign(reward=table["reward"].mask(table.index == 4, 1 - table["reward"]))
        for table in old
    ]
    offer = f"`rodent-pheno withdraw STUDY {first} --reason WHY`"
    assert offer in add_table(study, "trials.csv", *new).detail
    assert offer in run_sessions(study).problems[0].reason
    assert command(study, "exclude", "trials.csv") == command(study, "withdraw", "trials.csv") == 1
    assert "2 files are called" in capsys.readouterr().err
    assert command(study, "withdraw", first) == 0
    result = run_sessions(study)
    assert list(result.tables["sessions"]["status"]) == ["ok", "excluded", "ok"]
    assert list(result.tables["trials"]["reward"]) == [*new[0]["reward"], *new[2]["reward"]]
    assert (study.root / first).exists() and not result.problems
    assert "Withdrawn by" in add_table(study, "again.csv", *old).detail
    assert command(study, "include", "trials.csv") == 0
    assert statuses(study).count(("007", "conflict")) == 2


def test_withdrawing_a_grown_export_brings_back_its_earlier_state_but_no_cut_copy(study):
    add(study, "d2.csv")
    add(study, "cut.csv", D2[:48219])
    add(study, "earlier.csv", D2[: CUTS["between sessions"]])
    assert len(withdraw_file(study, "d2.csv", "the second squad is wrong")[1]) == 2
    assert statuses(study) == ALL_OK[:4]


PROTOCOL = """
[session]
animal = "animal"
date = "started"
{}
[trials]
choice = "choice"
reward = "reward"
"""


def test_a_changed_protocol_moves_no_decision(tmp_path):
    study = make_study(tmp_path / "study")
    tables = [session_table(rat, "2026-03-02", seed=int(rat), kit="a") for rat in ("007", "008")]
    add_table(study, "a.csv", *(table.assign(half=table.index // 20) for table in tables))
    settle(study)
    command(study, "exclude", "008_2026-03-02")
    (study.protocols / "lab.toml").write_text(PROTOCOL.format('keys = ["kit"]'))
    tables = run_sessions(study).tables
    assert list(tables["sessions"]["status"]) == ["ok", "excluded"]
    assert "008_2026-03-02" in known_targets(tables)
    (study.protocols / "lab.toml").write_text(PROTOCOL.format('keys = ["half"]'))
    assert list(settle(study).sessions["reason_code"]) == ["", ""] + ["decision_unclear"] * 2


def test_a_stored_decision_on_a_suffixed_id_outlasts_its_rival(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "format-1", tmp_path / "study")
    study = type("Folder", (), {"root": folder})
    before = run_sessions(study).tables["sessions"].query("status == 'excluded'")
    rival = "post.csv" if "again" in before["file"].item() else "007 again.csv"
    assert command(study, "withdraw", rival) == 0
    after = run_sessions(study).tables["sessions"].query("status == 'excluded'")
    assert after["file"].item() == before["file"].item() and "~" not in after["session_id"].item()


def test_longer_copies_equal_a_search_of_every_pair(tmp_path):
    random = np.random.default_rng(0)
    texts = {bytes(random.integers(1, 3, random.integers(1, 12), "u1")) for _ in range(80)}
    paths = {tmp_path / str(number): text for number, text in enumerate(texts)}
    for path, text in paths.items():
        path.write_bytes(text)
    found = {(cut, whole) for cut, all_ in longer_copies(list(paths), 2).items() for whole in all_}
    assert found == {
        (a, b) for a in paths for b in paths if a != b and paths[b].startswith(paths[a])
    }


def study_without_a_rule(folder):
    """The simulated sides change every ten trials, and not by the protocol's rule."""
    study = lab_study(folder)
    protocol = study.protocols / "klimbic-reversal.toml"
    protocol.write_text(re.sub(r"\[reversal\][^[]*", "", protocol.read_text()))
    return study


class BadDays:
    """Three rats' files over some days, each day with a slip and whatever mends it."""

    RATS = ("R01", "R02", "R03")

    def __init__(self, folder, seed):
        self.random, self.folder = np.random.default_rng(seed), folder
        self.layout = ("klimbic", "timed table", "dated table")[seed % 3]
        self.study, self.runner = study_without_a_rule(folder / "study"), InlineRunner()
        self.right = []  # the sessions that a lab with no slips would hand in

    def export(self, sessions):
        """Each session is its rat as typed, its box, its day and its trials."""
        if self.layout == "klimbic":
            rows = [(rat, box, f"2026-03-{day:02} 09:30") for rat, box, day, _ in sessions]
            heads = pd.DataFrame(rows, columns=["animal", "box", "started"])
            trials = pd.concat([s[3].assign(record=n) for n, s in enumerate(sessions)])
            write_klimbic(self.folder / "export", heads.assign(record=heads.index), trials)
            return (self.folder / "export").read_bytes()
        time = " 09:30" if self.layout == "timed table" else ""
        tables = [
            trials.assign(animal=rat, started=f"2026-03-{day:02}{time}")
            for rat, _, day, trials in sessions
        ]
        return pd.concat(tables).to_csv(index=False).encode()

    def upload(self, name, content):
        def by_any_route():
            if self.random.random() < 0.7:
                return add(self.study, name, content)
            (self.study.inbox / name).write_bytes(content)
            return take_inbox(self.study, 0)

        return by_any_route

    def decision(self, action, session, animal=""):
        """It knows the session by its number of trials, which no other has."""

        def on_what_status_shows():
            shown = settle(self.study, self.runner).sessions
            ids = shown["session_id"][shown["trials"] == len(session[3])]
            for session_id in ids[:1] if action == "rename" else ids:
                decide(self.study, action, session_id, "a slip", animal)

        return on_what_status_shows

    def withdrawal(self, name):
        return lambda: withdraw_file(self.study, name, "wrong")

    def day(self, day):
        """Lists of events. Each list keeps its order, and they interleave in any way."""
        random = self.random
        true = [
            (
                rat,
                box,
                day,
                session_table(rat, trials=60 + 3 * day + box, seed=random.integers(1e9)),
            )
            for box, rat in enumerate(self.RATS, 1)
        ]
        typed, mends = list(true), {"a": [], "b": []}
        slips = {slip for slip in ("ID", "jam", "cut", "rewards", "doubt") if random.random() < 0.5}
        if "ID" in slips:
            typed[2] = (random.choice(["R01", "R3"]), *true[2][1:])
            mends["b"].append(self.decision("rename", true[2], "R03"))
        if "jam" in slips:
            mends["a"].append(self.decision("exclude", true[0]))
        self.right += true[1:] if "jam" in slips else true
        # A table cannot hold two sessions with one rat and time, so the last box has its own file.
        stories = []
        for part, sessions in {"a": typed[:2], "b": typed[2:]}.items():
            name, own = f"d{day}-{part}.csv", mends[part]
            whole = self.export(sessions)
            story = [self.upload(name, whole)]
            if "doubt" in slips and "rewards" not in slips:
                own = [
                    *own,
                    self.withdrawal(name),
                    lambda n=name: decide(self.study, "include", n, "no"),
                ]
            if "rewards" in slips:
                wrong = [
                    (*s[:3], s[3].assign(reward=s[3]["reward"][::-1].to_numpy())) for s in sessions
                ]
                old = f"old-{name}"
                stories.append([self.upload(old, self.export(wrong)), *own, self.withdrawal(old)])
            else:
                story += own
            stories.append(story)
            if "cut" in slips:
                end = random.integers(1, len(whole))
                end = whole.rfind(b"\n", 0, end) + 1 if random.random() < 0.5 else end
                stories.append([self.upload(f"cut-{name}", whole[:end])])
        return stories


def analysed(study, runner=None):
    trials = settle(study, runner).trials
    return trials.drop(columns="session_id").reset_index(drop=True)


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_slips_and_mends_ends_as_a_clean_study(tmp_path, seed):
    days = BadDays(tmp_path, seed)
    stories = [story for day in (1, 2) for story in days.day(day)]
    while stories := [story for story in stories if story]:
        stories[days.random.integers(len(stories))].pop(0)()
    clean = study_without_a_rule(tmp_path / "clean")
    add(clean, "right.csv", days.export(days.right))
    found, expected = analysed(days.study, days.runner), analysed(clean)
    # A jammed session keeps its number, so numbers are compared only where none is left out.
    unnumbered = [] if len(days.right) == 6 else ["session"]
    pd.testing.assert_frame_equal(found.drop(columns=unnumbered), expected.drop(columns=unnumbered))
    assert len(found) == sum(len(session[3]) for session in days.right)
