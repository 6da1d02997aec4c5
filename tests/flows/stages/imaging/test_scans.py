"""Which of a study's scans are used, as plain functions."""

import json

import pytest

from flows.errors import StudyError
from flows.stages.imaging.scans import (
    StudyScan,
    anatomical_for,
    one_per_timepoint,
    scans_table,
    select_scans,
)
from flows.study.settings.imaging import ImagingSettings
from rodent_mri.inputs.bids import find_scans
from rodent_mri.quality.findings import Finding


@pytest.fixture
def scans_named(tmp_path):
    def scans_named(*names, days=()):
        """By name, each of which starts with its subject and session, as in `1_ses-a_T2w`."""
        for number, name in enumerate(names):
            subject, session, *_ = name.split("_")
            folder = tmp_path / f"sub-{subject}/{session}/{'func' if 'bold' in name else 'anat'}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"sub-{name}.nii").touch()
            if days:
                fields = {"AcquisitionDateTime": days[number]}
                (folder / f"sub-{name}.json").write_text(json.dumps(fields))
        found = {scan.name: scan for scan in find_scans(tmp_path)[0]}
        return [
            StudyScan(scan, scan.subject, scan.session, quality={"space": "study"})
            for scan in (found[f"sub-{name}"] for name in names)
        ]

    return scans_named


def codes(scans):
    return scans_table(scans)["reason_code"].fillna("").tolist()


def test_the_contrasts_of_a_collection_are_not_repeats(scans_named):
    scans = scans_named(*(f"1_ses-a_flip-{n}_MTS" for n in ("1_mt-off", "1_mt-on", "2_mt-off")))
    select_scans(scans, ImagingSettings())
    assert [scan.status for scan in scans] == ["unused", "ok", "unused"]
    assert "the study's anatomicals are flip-1_mt-on_MTS" in scans[0].reason
    with pytest.raises(StudyError, match="the anatomicals are flip-1_mt-off_MTS"):
        select_scans(scans, ImagingSettings(anatomical="T2w"))


@pytest.mark.parametrize(
    ("rest_tasks", "expected"), [(None, [False, False, True]), (["baseline"], [True, True, False])]
)
def test_task_runs_are_told_from_rest(scans_named, rest_tasks, expected):
    scans = scans_named("1_ses-a_bold", "1_ses-a_task-rest_bold", "1_ses-a_task-baseline_bold")
    select_scans(scans, ImagingSettings(rest_tasks=rest_tasks))
    assert [scan.is_task_run for scan in scans] == expected
    assert scans_table(scans)["task"].tolist() == ["rest", "rest", "baseline"]


def test_a_later_visit_in_one_session_is_excluded_until_a_person_accepts_it(scans_named):
    names = ("1_ses-a_T2w", "1_ses-a_run-1_bold", "1_ses-a_run-2_bold", "1_ses-b_bold")
    scans = scans_named(*names, days=("2026-01-05", "2026-01-06", "2026-04-05", "2026-04-05"))
    select_scans(scans, ImagingSettings())
    assert [scan.status for scan in scans] == ["ok", "ok", "excluded", "ok"]
    scans[2].is_accepted = True
    assert (scans[2].status, codes(scans)[2]) == ("flagged", "accepted other_visit")
    scans[2].fail("It cannot be read.")
    assert scans[2].status == "failed"


def test_of_repeats_the_usual_acquisition_is_used_and_then_the_best_aligned(scans_named):
    endings = ("acq-rare_run-1", "acq-rare_run-2", "acq-fisp")
    scans = scans_named(*(f"1_ses-a_{ending}_T2w" for ending in endings), "2_ses-a_acq-rare_T2w")
    for scan, score in zip(scans, (0.6, 0.7, 0.9, 0.6), strict=True):
        scan.quality["alignment"] = score
    assert one_per_timepoint(scans) == [scans[1], scans[3]]
    assert codes(scans) == ["repeated_anatomical", "", "other_acquisition", ""]


def test_a_run_takes_its_sessions_anatomical_or_else_its_animals(scans_named):
    names = ("1_ses-a_T2w", "1_ses-b_T2w", "1_ses-a_bold", "1_ses-b_bold", "1_ses-c_bold")
    first, second, *runs = scans_named(*names, "2_ses-a_bold")
    second.findings.append(Finding("unusual_view", coverage=0.5, usual=0.9))
    assert [anatomical_for(run, [first, second]) for run in runs] == [first, second, first, None]
    expected = ["", "anatomical_flagged", "anatomical_from_other_session", "no_anatomical"]
    assert codes(runs) == expected
    assert runs[2].quality["anatomical"] == "sub-1_ses-a_T2w"


def test_runs_that_were_acquired_differently_are_not_pooled_in_silence(scans_named):
    endings = ("a_acq-SE", "a_acq-GE", "b_dir-AP", "b_dir-PA")
    scans = scans_named(*(f"1_ses-{ending}_bold" for ending in endings))
    select_scans(scans, ImagingSettings())
    assert codes(scans) == ["unlike_repeats", "unlike_repeats", "", ""]
