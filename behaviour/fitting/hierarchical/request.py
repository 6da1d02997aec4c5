"""What a hierarchical fit is asked to do. Importing this loads nothing slow."""

from dataclasses import dataclass
from typing import Literal

PriorSet = Literal["weak", "thesis"]
LeftOut = Literal["animal", "timepoint", "session"]

MIN_CHAINS, MAX_CHAINS = 2, 32
MIN_DRAWS, MAX_DRAWS = 100, 20_000
MAX_RETRIES = 3


@dataclass(frozen=True)
class Sampling:
    """`tune` and `draws` are for each chain. `retries` allows longer runs if the checks fail."""

    chains: int = 4
    tune: int = 200
    draws: int = 1000
    acceptance: float = 0.85
    retries: int = 2
    seed: int = 0
    max_depth: int = 9  # a trajectory has up to 2 to this power steps
    # Chains start this many posterior SDs out, so that R-hat has something to notice.
    scatter: float = 1.5


@dataclass(frozen=True)
class Structure:
    """The formula, its priors, and the parameters that its fixed terms apply to (None is all)."""

    formula: str = "1"
    priors: PriorSet = "weak"
    varying: tuple[str, ...] | None = None
