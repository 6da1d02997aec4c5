import os
import time

import pytest

from flows.service.trigger import Trigger, unpublished
from flows.stages.run import run_study
from flows.study.decisions import record_decision
from flows.study.folder import open_study
from flows.study.intake import take_inbox
from tests.flows.service.lab import session_file, small_study


def starts(changes_at, seconds):
    trigger = Trigger()
    return [now for now in range(seconds) if trigger.is_due(frozenset(changes_at(now)), now)]


def test_a_burst_starts_one_run_soon_after_its_last_file():
    assert starts(lambda now: map(str, range(min(now, 30) + 1)), 38) == [34]


def test_a_steady_stream_cannot_put_the_run_off_for_ever():
    assert starts(lambda now: map(str, range(now + 1)), 130) == [120]


def test_files_that_a_run_failed_to_publish_are_tried_again_ever_more_slowly():
    assert starts(lambda now: ["file"], 1000) == [4, 10, 71, 672]


def test_a_cancelled_run_is_not_started_again_until_something_new_comes():
    trigger = Trigger()
    assert [now for now in range(5) if trigger.is_due(frozenset("a"), now)] == [4]
    trigger.is_cancelled = True
    assert not any(trigger.is_due(frozenset("a"), now) for now in range(5, 5000))
    assert any(trigger.is_due(frozenset("ab"), now) for now in range(5000, 5010))


def test_nothing_new_starts_nothing(tmp_path):
    study = small_study(tmp_path / "study")
    run_study(study.root)
    (study.root / "study.toml").write_text('name = "half thought through"')
    assert unpublished(open_study(study.root)) == set()
    assert starts(lambda now: [], 1000) == []


def test_files_and_decisions_are_noticed(tmp_path):
    study = small_study(tmp_path / "study", "inbox_wait_seconds = 0")
    run_study(study.root)
    (study.inbox / "a.csv").write_bytes(session_file("R01", 1)[1])
    assert len(unpublished(study)) == 1
    take_inbox(study, 0)
    before = unpublished(study)
    record_decision(study, "exclude", "R01", "ill")
    assert before and len(unpublished(study) - before) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs each open file's mode")
def test_a_file_in_the_inbox_waits_until_it_is_whole(tmp_path):
    study = small_study(tmp_path / "study")
    lines = session_file("R01", 1)[1].splitlines(keepends=True)
    (study.inbox / "b.csv.part").write_bytes(b"".join(lines[:20]))
    with (study.inbox / "a.csv").open("wb", buffering=0) as stalled:
        stalled.writelines(lines[:20])
        time.sleep(0.1)
        assert take_inbox(study, 0.05) == []
        stalled.writelines(lines[20:])
    assert take_inbox(study, 30) == []
    assert [(v.name, v.outcome) for v in take_inbox(study, 0)] == [("a.csv", "accepted")]
    assert next(study.raw.glob("*/*")).read_bytes() == b"".join(lines)


@pytest.mark.parametrize(
    "line", ['schedule = "nightly"', 'schedule = "0 0 2 * * *"', 'timezone = "Mars/Olympus"']
)
def test_a_schedule_that_cannot_be_kept_is_refused(tmp_path, line):
    with pytest.raises(Exception, match=f"service.{line.split()[0]}"):
        open_study(small_study(tmp_path / "study", line).root)
