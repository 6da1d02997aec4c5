"""The options of `fit` that only `--method mcmc` takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from behaviour.fitting.hierarchical.request import (
    MAX_CHAINS,
    MAX_DRAWS,
    MAX_RETRIES,
    MIN_CHAINS,
    MIN_DRAWS,
    LeftOut,
    PriorSet,
    Sampling,
)

PosteriorTable = Literal[
    "posterior_fits",
    "posterior_means",
    "posterior_contrasts",
    "posterior_coefficients",
    "posterior_spreads",
    "posterior_comparison",
    "posterior_loo",
    "posterior_checks",
]
Repeated = Annotated[list[str] | None, Parameter(negative=())]


@Parameter(name="*", group="For mcmc")
@dataclass(frozen=True, kw_only=True)
class McmcOptions:
    formula: str = "1"
    """What the parameters vary by, such as "sex * stress". The random part may be left out."""
    animals: Path | None = None
    """A table with a row per animal, for the formula's groups and scores, and any `litter`."""
    varying: Repeated = None
    """A parameter that the formula's fixed terms apply to. May be repeated. By default, all."""
    contrast: Repeated = None
    """What to compare, such as "stress | sex". May be repeated. By default, every simple effect."""
    priors: PriorSet = "weak"
    """Of the group means. `thesis` is Table 2.1 of Zühlsdorff (2022)."""
    leave_out: LeftOut = "animal"
    """What leave-one-out leaves out."""
    chains: Annotated[int, Parameter(validator=Number(gte=MIN_CHAINS, lte=MAX_CHAINS))] = (
        Sampling.chains
    )
    """Markov chains."""
    draws: Annotated[int, Parameter(validator=Number(gte=MIN_DRAWS, lte=MAX_DRAWS))] = (
        Sampling.draws
    )
    """In each chain, after tuning."""
    retries: Annotated[int, Parameter(validator=Number(gte=0, lte=MAX_RETRIES))] = Sampling.retries
    """How often a fit that fails its checks is repeated with shorter steps or twice the draws."""
    seed: Annotated[int, Parameter(validator=Number(gte=0))] = Sampling.seed
    """Of the random numbers."""
    save_draws: Path | None = None
    """A folder for each model's full draws, which ArviZ reads."""
