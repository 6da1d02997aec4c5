"""What a hierarchical fit is asked to do. Importing this loads nothing slow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from behaviour.errors import InputError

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
    varying: Sequence[str] | None = None
    clusters: Sequence[str] = ()  # groupings of animals, beside those headed as litters or cages


@dataclass(frozen=True)
class McmcRequest:
    """What a user chooses of a hierarchical fit, as in a [[hierarchical]] section of study.toml."""

    formula: str = "1"
    priors: PriorSet = "weak"
    varying: Sequence[str] | None = None
    contrasts: Sequence[str] = ()
    bayes_factors: Sequence[str] = ()
    leave_out: LeftOut = "animal"
    chains: int = Sampling.chains
    draws: int = Sampling.draws
    retries: int = Sampling.retries
    seed: int = Sampling.seed

    def __post_init__(self) -> None:
        for name in ("varying", "contrasts", "bayes_factors"):
            if isinstance(text := getattr(self, name), str):
                object.__setattr__(self, name, (text,))
        for name, allowed in (("priors", get_args(PriorSet)), ("leave_out", get_args(LeftOut))):
            if getattr(self, name) not in allowed:
                raise InputError(f"`{name}` must be one of {', '.join(allowed)}.")
        for name, least, most in (
            ("chains", MIN_CHAINS, MAX_CHAINS),
            ("draws", MIN_DRAWS, MAX_DRAWS),
            ("retries", 0, MAX_RETRIES),
        ):
            if not least <= getattr(self, name) <= most:
                raise InputError(f"`{name}` must be from {least} to {most:,}.")

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.chains, draws=self.draws, retries=self.retries, seed=self.seed)
