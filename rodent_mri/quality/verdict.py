"""What is wrong with a scan, and what follows from it."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Status = Literal["ok", "flagged", "excluded", "failed"]
STATUSES: tuple[Status, ...] = ("ok", "flagged", "excluded", "failed")

# The alignment scores below which a scan is excluded, and below which it is flagged. An EPI has
# little fine detail, so it scores far lower than an anatomical when it is just as well aligned.
ANATOMICAL_LIMITS = (0.35, 0.5)
EPI_LIMITS = (0.08, 0.12)


class Finding(NamedTuple):
    status: Status
    reason: str


def verdict(findings: Iterable[Finding]) -> Finding:
    """The worst status, with every reason, worst first."""
    ranked = sorted(dict.fromkeys(findings), key=lambda found: -STATUSES.index(found.status))
    reasons = " ".join(found.reason for found in ranked if found.reason)
    return Finding(ranked[0].status if ranked else "ok", reasons)


def judge_alignment(what: str, score: float, limits: tuple[float, float]) -> list[Finding]:
    exclude_below, flag_below = limits
    if score >= flag_below:
        return []
    status: Status = "flagged" if score >= exclude_below else "excluded"
    reason = f"{what} scores {score:.2f}, where a good alignment has {flag_below} or more."
    return [Finding(status, f"{reason} Look at its overlay.")]
