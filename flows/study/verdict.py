"""What became of a file or folder that was handed in."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: Literal["accepted", "already here", "passed over", "refused"]
    detail: str = ""
