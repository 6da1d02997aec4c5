"""Many files give the same tables and verdicts, in other processes or in this one."""

import pandas as pd
import pytest

from behaviour.readers import parallel
from behaviour.readers.sessions import read_files
from flows.study.folder import create_study
from flows.study.intake import add_paths


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "FILES_PER_PROCESS", 3)
    paths = [tmp_path / f"{number}.csv" for number in range(8)]
    for number, path in enumerate(paths[:6]):
        path.write_text("animal,day,choice,reward\n" + f"R{number},1,left,1\n" * (number + 1))
    paths[6].write_bytes(paths[2].read_bytes())
    paths[7].write_text("no table")
    return paths


def test_each_session_keeps_its_own_trials(files):
    errors = []
    found = read_files(files, on_error=errors.append)
    sizes = found.trials["session_id"].str[:2].value_counts().sort_index()
    assert sizes.to_dict() == {f"R{number}": number + 1 for number in range(6)}
    assert list(found.sessions.query("status == 'duplicate'")["file"]) == ["6.csv"]
    assert [str(error)[:5] for error in errors] == ["7.csv"]
    pd.testing.assert_frame_equal(found.trials.head(15), read_files(files[:5]).trials)


def test_of_two_copies_a_study_keeps_the_first(files, tmp_path):
    study = create_study(tmp_path / "study")
    outcomes = [verdict.outcome for verdict in add_paths(study, files)]
    assert outcomes == [*["accepted"] * 6, "already here", "refused"]
    assert {path.name for path in study.raw.glob("*/*")} == {path.name for path in files[:6]}


def test_relative_paths_follow_the_working_folder(files, tmp_path, monkeypatch):
    names, other = [path.name for path in files[:6]], tmp_path / "other"
    other.mkdir()
    for path in files[:6]:
        (other / path.name).write_text(path.read_text().replace("left", "right"))
    for folder, side in ((tmp_path, "left"), (other, "right")):
        monkeypatch.chdir(folder)
        assert set(read_files(names).trials["choice"]) == {side}


def test_a_link_that_is_not_followed_is_refused_aloud(files, tmp_path):
    (tmp_path / "week 1").mkdir()
    files[0].rename(tmp_path / "week 1/a.csv")
    (tmp_path / "week 1/week 2").symlink_to(tmp_path)
    (tmp_path / "week 1/gone.csv").symlink_to(files[0])
    verdicts = add_paths(create_study(tmp_path / "study"), [tmp_path / "week 1"])
    assert sorted(verdict.outcome for verdict in verdicts) == ["accepted", "refused", "refused"]
