"""What was found out about a scan, as codes with fields, and the status that follows from them.

Code decides by `Finding.code`. The sentences for people are in `wording.py`, which no computing
code imports, so that rewording one processes no scan again.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["ok", "flagged", "unused", "excluded", "failed"]
# From best to worst. The first two are analysed.
STATUSES: tuple[Status, ...] = ("ok", "flagged", "unused", "excluded", "failed")

CODES: dict[Status, tuple[str, ...]] = {
    "ok": (
        *("echo_times_in_ms", "task_run", "repeated_anatomical", "other_acquisition", "accepted"),
        *("partial_view", "study_has_no_anatomicals"),
    ),
    "flagged": (
        *("echo_numbers_have_gaps", "slice_times_implausible", "forms_mirrored", "unlike_repeats"),
        *("alignment_doubtful", "warp_folded", "turned", "unusual_view", "little_signal"),
        *("no_anatomical", "anatomical_from_other_session", "anatomical_flagged"),
        *("unlike_anatomical", "no_phase_direction", "confounds_missing", "too_few_echoes_for_ica"),
        "morphometry_stiffened",
    ),
    "unused": ("kind_not_analysed", "not_magnitude", "other_contrast"),
    "excluded": (
        *("pose_unclear", "no_brain_found", "brain_size_implausible", "too_few_frames_kept"),
        *("too_few_degrees_of_freedom", "other_visit", "decision"),
    ),
    "failed": (
        *("dangling_link", "echo_missing", "unknown_animal", "unknown_timepoint"),
        *("real_scan_on_phantom", "error"),
    ),
}
STATUS_OF_CODE = {code: status for status, codes in CODES.items() for code in codes}


class ScanWarning(UserWarning):
    """A result was returned for a scan that a study would leave out."""


@dataclass(frozen=True, init=False)
class Finding:
    """One thing that was found out about a scan.

    Parameters
    ----------
    code
        One of `CODES`, which also gives the status that it leads to.
    **fields
        The numbers and names from which its sentence is made.

    Examples
    --------
    >>> finding = Finding("partial_view", coverage=0.7)
    >>> finding.status, finding.fields
    ('ok', {'coverage': 0.7})
    """

    code: str
    fields: dict[str, Any]

    def __init__(self, code: str, **fields: Any) -> None:
        if code not in STATUS_OF_CODE:
            raise KeyError(f"{code!r} is not in rodent_mri.quality.findings.CODES.")
        object.__setattr__(self, "code", code)
        object.__setattr__(self, "fields", fields)

    @property
    def status(self) -> Status:
        return STATUS_OF_CODE[self.code]


def worst_status(findings: Iterable[Finding]) -> Status:
    return max((finding.status for finding in findings), key=STATUSES.index, default="ok")


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """The findings in order of their status, each once."""
    distinct: list[Finding] = []
    for finding in findings:
        if finding not in distinct:
            distinct.append(finding)
    return sorted(distinct, key=lambda finding: -STATUSES.index(finding.status))


def warn_if_excluded(findings: Iterable[Finding]) -> None:
    """In a notebook nothing else stops a misplaced brain from being measured."""
    if codes := [finding.code for finding in findings if finding.status == "excluded"]:
        message = (
            f"A study would exclude this scan ({', '.join(codes)}). "
            "`rodent_mri.explain(result.findings)` says why."
        )
        warnings.warn(message, ScanWarning, stacklevel=3)
