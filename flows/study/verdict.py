"""What became of a file or folder that was handed in."""

from dataclasses import dataclass
from typing import Literal, Self

from behaviour.reasons import Reason


@dataclass(frozen=True)
class Verdict:
    """`detail` is for the scientist. A technician is shown only `reason.blind`."""

    name: str
    outcome: Literal["accepted", "already here", "passed over", "refused"]
    detail: str = ""
    reason: Reason | None = None
    unused_columns: tuple[str, ...] = ()
    file: str | None = None
    """Its path in the study, if it is a session file that is kept."""
    session_ids: frozenset[str] = frozenset()

    @classmethod
    def refused(cls, name: str, reason: Reason) -> Self:
        return cls(name, "refused", str(reason), reason)

    @property
    def reason_code(self) -> str:
        """The reason's code, or else the outcome as one."""
        return self.reason.code if self.reason else self.outcome.replace(" ", "_")
