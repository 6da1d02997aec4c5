"""The study's scans: whose each is, and what has been found out about it so far."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flows.engine.stage import Problem, Run
from flows.engine.step import StepResult
from flows.errors import StudyError
from flows.study.animals import animal_of_subject, explain_unknown
from flows.study.settings.design import ONLY_TIMEPOINT
from flows.study.tables.schema import ANALYSED
from rodent_mri.errors import ScanError
from rodent_mri.inputs.bids import ANATOMICAL_SUFFIXES, Scan, find_scans
from rodent_mri.quality.verdict import Finding, verdict


@dataclass(eq=False)
class Entry:
    scan: Scan
    animal: str
    timepoint: str
    accepted: bool  # by a person, whatever the automatic checks say
    findings: list[Finding] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)  # columns of the scans table
    files: dict[str, Path] = field(default_factory=dict)  # derivatives, by what follows the stem

    @property
    def verdict(self) -> Finding:
        found = verdict(self.findings)
        if self.accepted and found.status == "excluded":
            return Finding("flagged", f"Accepted in decisions.csv. {found.reason}")
        return found

    @property
    def is_usable(self) -> bool:
        return self.verdict.status in ANALYSED

    def fail(self, reason: str) -> None:
        self.findings.append(Finding("failed", reason))

    def take(self, done: StepResult) -> None:
        """Note the outcome of one of this scan's steps."""
        if done.error:
            self.fail(done.error)
            return
        figures = dict(done.value or {})
        self.findings += [Finding(*found) for found in figures.pop("findings", ())]
        self.figures |= figures
        prefix = f"{self.scan.stem}_"
        self.files |= {path.name.removeprefix(prefix): path for path in done.files.values()}


def list_scans(run: Run) -> tuple[list[Entry], list[Problem]]:
    """The runs and the anatomicals of one contrast, and a problem for each misnamed file."""
    root = run.study.bids
    scans, misnamed = find_scans(root)
    if not scans and not misnamed:
        raise StudyError(
            f"{root.name} holds no scans. They belong in sub-*/[ses-*/]anat and func, with the "
            f"suffix bold or one of {', '.join(ANATOMICAL_SUFFIXES)}."
        )
    suffix = _anatomical_suffix(scans, run.study.settings.imaging.anatomical)
    entries = [_entry(run, scan) for scan in scans if scan.suffix in ("bold", suffix)]
    problems = [Problem(path.relative_to(root).as_posix(), why) for path, why in misnamed.items()]
    return entries, problems


def refuse_real_scans(entries: list[Entry]) -> None:
    """The phantom is no guide to anatomy: on it, a real scan would give plausible nonsense."""
    for entry in entries:
        try:
            if entry.is_usable and any(
                m.get("Simulated") is not True for m in entry.scan.metadata()
            ):
                entry.fail(
                    "The study's atlas is the phantom, which is only for simulated scans. "
                    "Set a real one with `rodent-pheno atlas add`."
                )
        except ScanError as error:
            entry.fail(str(error))


def _anatomical_suffix(scans: list[Scan], chosen: str | None) -> str | None:
    """One contrast for the whole study, as volumes from different ones are not comparable."""
    sessions = {(s.subject, s.session, s.suffix) for s in scans if not s.is_functional}
    counts = Counter(suffix for *_, suffix in sessions)
    if chosen is not None and chosen not in counts:
        raise StudyError(
            f"study.toml: `imaging.anatomical` is {chosen!r}, but the anatomicals are "
            f"{', '.join(sorted(counts)) or 'missing'}."
        )
    return chosen or (max(ANATOMICAL_SUFFIXES, key=counts.__getitem__) if counts else None)


def _entry(run: Run, scan: Scan) -> Entry:
    animals = run.tables["animals"]
    animal = animal_of_subject(scan.subject, animals)
    names = {t.name.casefold(): t.name for t in run.study.settings.timepoints}
    written = scan.session or ONLY_TIMEPOINT
    timepoint = names.get(written.casefold(), written)
    entry = Entry(scan, animal or scan.subject, timepoint, False)
    if reason := run.decisions.exclusion(scan.name, entry.animal):
        entry.findings.append(Finding("excluded", reason))
    elif animal is None:
        entry.fail(explain_unknown(scan.subject, animals))
    elif names and written.casefold() not in names:
        session = f"its session is {scan.session!r}" if scan.session else "it has no ses- label"
        entry.fail(f"The time points in study.toml are {', '.join(names.values())}, but {session}.")
    else:
        entry.accepted = scan.name in run.decisions.included
    return entry
