"""What a stage is given, and what it hands back."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from flows.engine.report_content import ReportSection
from flows.engine.runner import Runner
from flows.study.decisions import Decisions
from flows.study.folder import Study


@dataclass(frozen=True)
class Problem:
    """Something that failed or waits for a person. Any problem makes the exit status non-zero."""

    subject: str
    reason: str


@dataclass
class StageResult:
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """By their names in `flows.study.tables.catalogue`."""
    files: dict[str, Path] = field(default_factory=dict)
    """Figures and other files to publish, by their path in results/."""
    sections: list[ReportSection] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    """Paragraphs that say what was run, fit for a paper."""
    problems: list[Problem] = field(default_factory=list)
    also_read: list[Path] = field(default_factory=list)
    """Files that no setting names, such as those that a user's model imports."""
    also_wrote: list[Path] = field(default_factory=list)
    """Files that it made for good, and that are its inputs from now on."""
    postponed: list[str] = field(default_factory=list)
    """The slow work that a quick run left out."""
    error: Exception | None = None
    """What ended the stage early, if anything did."""

    def extend(self, other: "StageResult") -> None:
        self.tables |= other.tables
        self.files |= other.files
        self.sections += other.sections
        self.methods += other.methods
        self.problems += other.problems
        self.also_read += other.also_read
        self.postponed += other.postponed


@dataclass(frozen=True)
class Run:
    """One run of a study, with its inputs as they were at the start."""

    study: Study
    runner: Runner
    decisions: Decisions
    tables: dict[str, pd.DataFrame]
    """`animals`, `timepoints`, and the tables of the stages so far."""
