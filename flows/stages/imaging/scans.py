"""The study's scans: whose each is, which are used, and what has been found out about each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from behaviour.readers.user_tables import explain_unknown
from flows.engine.stage import Problem, Run
from flows.engine.step import StepResult
from flows.errors import SettingError, StudyError
from flows.study.animals import animal_of_subject
from flows.study.settings.design import ONLY_TIMEPOINT
from flows.study.settings.imaging import ImagingSettings
from flows.study.tables.imaging import SCANS
from flows.study.tables.schema import ANALYSED
from rodent_mri.anatomy.template import Template
from rodent_mri.errors import ScanError
from rodent_mri.inputs.bids import (
    ANATOMICAL_SUFFIXES,
    Scan,
    acquisition_day,
    choose_contrast,
    find_scans,
    is_rest,
    later_visits,
)
from rodent_mri.inputs.protocols import group_protocols, scan_protocol
from rodent_mri.quality.findings import Finding, Status, worst_first, worst_status
from rodent_mri.quality.pose import PoseEvidence, is_doubtful_turn
from rodent_mri.quality.wording import explain


@dataclass(eq=False)
class StudyScan:
    """A scan, with all that the stage has found out about it so far."""

    scan: Scan
    animal: str
    timepoint: str
    findings: list[Finding] = field(default_factory=list)
    is_accepted: bool = False  # by a person, whatever the automatic checks say
    is_task_run: bool = False
    template: Template | None = None
    pose: PoseEvidence | None = None
    quality: dict[str, Any] = field(default_factory=dict)  # columns of the scans table
    files: dict[str, Path] = field(default_factory=dict)  # derivatives, by role
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # by measure
    maps: dict[tuple[str, str | None], Path] = field(default_factory=dict)  # by measure and `of`

    @property
    def name(self) -> str:
        return self.scan.name

    @property
    def status(self) -> Status:
        return "flagged" if self._is_overruled else worst_status(self.findings)

    @property
    def is_usable(self) -> bool:
        return self.status in ANALYSED

    @property
    def reasons(self) -> list[Finding]:
        accepted = [Finding("accepted")] if self._is_overruled else []
        return [*accepted, *worst_first(self.findings)]

    @property
    def reason(self) -> str:
        return " ".join(explain([finding]) for finding in self.reasons)

    @property
    def keys(self) -> dict[str, Any]:
        run = self.scan.entities.get("run", "1")
        return {
            "scan": self.name,
            "animal": self.animal,
            "timepoint": self.timepoint,
            "run": int(run) if run.isdigit() else None,
            "task": self.scan.task,
        }

    @property
    def _is_overruled(self) -> bool:
        return (
            self.is_accepted
            and not is_doubtful_turn(self.findings)
            and worst_status(self.findings) == "excluded"
        )

    def fail(self, message: str) -> None:
        self.findings.append(Finding("error", message=message))

    def record(self, done: StepResult) -> None:
        """Note the outcome of one of this scan's steps."""
        if done.error:
            self.fail(done.error)
            return
        found = done.value
        self.findings += found.findings
        self.pose = found.pose or self.pose
        self.quality |= found.quality
        self.tables |= found.tables
        self.files |= {role: done.files[name] for role, name in found.files.items()}
        self.maps |= {key: done.files[name] for key, name in found.maps.items()}


def usable(scans: Iterable[StudyScan]) -> list[StudyScan]:
    return [scan for scan in scans if scan.is_usable]


def list_scans(run: Run) -> tuple[list[StudyScan], list[Problem]]:
    """Every scan in the study's BIDS folder, and a problem for each misplaced file."""
    root = run.study.bids
    found, misplaced = find_scans(root)
    if not misplaced and not any(scan.is_analysable for scan in found):
        others = ", ".join(sorted({scan.suffix for scan in found}))
        raise StudyError(
            f"{root.name} holds no scans{f' but {others}' if others else ''}. They belong in "
            "sub-*/[ses-*/]anat and func, with the suffix bold or one of "
            f"{', '.join(ANATOMICAL_SUFFIXES)}."
        )
    scans = [_identified(run, scan) for scan in found]
    select_scans(scans, run.study.settings.imaging)
    return scans, [Problem(p.relative_to(root).as_posix(), why) for p, why in misplaced.items()]


def select_scans(scans: Sequence[StudyScan], settings: ImagingSettings) -> None:
    """Set aside other contrasts and other visits, and tell task runs from rest."""
    anatomicals = [s for s in scans if s.scan.is_anatomical and s.scan.is_analysable]
    chosen = choose_contrast((s.scan for s in anatomicals), settings.anatomical)
    if settings.anatomical and chosen is None:
        contrasts = sorted({s.scan.contrast for s in anatomicals})
        raise SettingError(
            f"study.toml: `imaging.anatomical` is {settings.anatomical!r}, but the anatomicals are "
            f"{', '.join(contrasts) or 'missing'}."
        )
    for other in (s for s in anatomicals if s.scan.contrast != chosen):
        # Whatever else is wrong with a scan that is not needed calls for no action.
        other.findings = [Finding("other_contrast", contrast=other.scan.contrast, chosen=chosen)]
    for each in usable(scans):
        if each.scan.is_functional and not is_rest(each.scan.task, settings.rest_tasks):
            each.is_task_run = True
            each.findings.append(Finding("task_run", task=each.scan.task))
    _exclude_later_visits(usable(scans), settings.max_visit_days)
    _flag_unlike_repeats([s for s in usable(scans) if s.scan.is_functional and not s.is_task_run])


def refuse_real_scans(scans: Iterable[StudyScan]) -> None:
    """The phantom is no guide to anatomy: on it, a real scan would give plausible nonsense."""
    for each in usable(scans):
        if any(fields.get("Simulated") is not True for fields in each.scan.metadata()):
            each.findings.append(Finding("real_scan_on_phantom"))


def one_per_timepoint(anatomicals: Sequence[StudyScan]) -> list[StudyScan]:
    """Of an animal's repeats, the one acquired as most sessions' were, and then best aligned."""
    ways = {s: s.scan.protocol for s in anatomicals}
    sessions = Counter(way for *_, way in {(s.animal, s.timepoint, ways[s]) for s in anatomicals})

    def rank(each: StudyScan) -> tuple[int, float]:
        return -sessions[ways[each]], -each.quality["alignment"]

    best: dict[tuple[str, str], StudyScan] = {}
    for each in sorted(usable(anatomicals), key=rank):
        chosen = best.setdefault((each.animal, each.timepoint), each)
        if chosen is not each:
            is_repeat = rank(chosen)[0] == rank(each)[0]
            code = "repeated_anatomical" if is_repeat else "other_acquisition"
            each.findings.append(Finding(code, used=chosen.name))
    return [each for each in anatomicals if each in best.values()]


def anatomical_for(
    run: StudyScan, anatomicals: Sequence[StudyScan], *, study_has_any: bool = True
) -> StudyScan | None:
    """The session's own, or else the same animal's from another. The run notes which."""
    space = run.quality["space"]
    own = [a for a in anatomicals if a.animal == run.animal and a.quality["space"] == space]
    chosen = min(own, key=lambda other: other.timepoint != run.timepoint, default=None)
    if chosen is None:
        run.findings.append(
            Finding("no_anatomical" if study_has_any else "study_has_no_anatomicals")
        )
        return None
    run.quality["anatomical"] = chosen.name
    if chosen.timepoint != run.timepoint:
        run.findings.append(Finding("anatomical_from_other_session", used=chosen.name))
    elif chosen.status == "flagged":
        run.findings.append(Finding("anatomical_flagged"))
    return chosen


def record_protocols(scans: Sequence[StudyScan], tolerance: float) -> None:
    """Note how each registered scan was acquired, and which analysed ones were acquired alike."""
    protocols = {
        each: scan_protocol(each.scan, each.quality["orientation"])
        for each in scans
        if "orientation" in each.quality
    }
    for each, protocol in protocols.items():
        each.quality |= {"voxel_size": protocol.voxel_size, "contrast": protocol.contrast}
    analysed = usable(protocols)
    names = group_protocols([protocols[each] for each in analysed], tolerance)
    for each, name in zip(analysed, names, strict=True):
        each.quality["scan_protocol"] = name


def scans_table(scans: Iterable[StudyScan]) -> pd.DataFrame:
    rows = [each.keys | _outcome(each) | each.quality for each in scans]
    return pd.DataFrame(rows, columns=[column.name for column in SCANS.columns])


def _outcome(each: StudyScan) -> dict[str, Any]:
    kind = "anatomical" if each.scan.is_anatomical else "other"
    return {
        "kind": "functional" if each.scan.is_functional else kind,
        "status": each.status,
        "reason": each.reason or None,
        "reason_code": " ".join(dict.fromkeys(found.code for found in each.reasons)) or None,
    }


def _identified(run: Run, scan: Scan) -> StudyScan:
    animals = run.tables["animals"]
    animal = animal_of_subject(scan.subject, animals)
    names = {t.name.casefold(): t.name for t in run.study.settings.timepoints}
    written = scan.session or ONLY_TIMEPOINT
    timepoint = names.get(written.casefold(), written)
    found = StudyScan(scan, animal or scan.subject, timepoint, list(scan.findings))
    if not scan.is_analysable:
        return found
    if reason := run.decisions.exclusion(scan.name, found.animal):
        found.findings = [Finding("decision", explanation=str(reason))]
    elif animal is None:
        explanation = explain_unknown(scan.subject, animals)
        found.findings.append(Finding("unknown_animal", explanation=explanation))
    elif names and written.casefold() not in names:
        known = list(names.values())
        found.findings.append(Finding("unknown_timepoint", timepoints=known, session=scan.session))
    else:
        found.is_accepted = scan.name in run.decisions.included
    return found


def _exclude_later_visits(scans: Sequence[StudyScan], max_days: int) -> None:
    days: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for each in scans:
        try:
            if day := acquisition_day(each.scan):
                days[each.animal, each.timepoint][each.name] = day
        except ScanError as error:
            each.fail(str(error))
    for each in scans:
        if finding := later_visits(days[each.animal, each.timepoint], max_days).get(each.name):
            each.findings.append(finding)


def _flag_unlike_repeats(runs: Sequence[StudyScan]) -> None:
    pooled = defaultdict(list)
    for each in runs:
        pooled[each.animal, each.timepoint, each.scan.task].append(each)
    for repeats in pooled.values():
        for each in repeats:
            if others := [s.name for s in repeats if s.scan.protocol != each.scan.protocol]:
                each.findings.append(Finding("unlike_repeats", others=others))
