"""The [[hierarchical]] sections of study.toml."""

from typing import Literal, Self

from pydantic import Field, model_validator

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
from flows.study.settings.section import Section
from flows.study.settings.statistics import NAME, Covariate


class Hierarchical(Section):
    """A hierarchical Bayesian fit, which takes minutes. Repeat it for each analysis."""

    name: str = Field(pattern=NAME, description="Its name in the results.", examples=["stress"])
    task: str | None = Field(
        None, description="The task, if the study has more than one.", examples=["reversal"]
    )
    models: tuple[str, ...] | None = Field(
        None,
        min_length=1,
        max_length=32,
        description="Several are compared, by bridge sampling and leave-one-out. Unset, it is the "
        "task's main model.",
        examples=[["ql3", "ql4"]],
    )
    formula: str | None = Field(
        None,
        description="What the parameters vary by, in lme4's syntax with no outcome; the random "
        "part may be left out. Unset, it crosses the design's factors.",
        examples=["sex * maternal_separation * stress"],
    )
    varying: tuple[str, ...] | None = Field(
        None,
        description="The parameters that the formula's fixed terms apply to. Unset, it is all, "
        "which keeps an effect on one from showing in another.",
        examples=[["kappa"]],
    )
    contrasts: tuple[str, ...] = Field(
        (),
        description="What to compare, and within what. Unset, it is every simple effect.",
        examples=[["stress | sex:maternal_separation"]],
    )
    bayes_factors: tuple[str, ...] = Field(
        (),
        max_length=32,
        description="Terms of the formula whose Bayes factor is wanted: in every parameter that "
        "varies, or with a parameter in front in that one alone. Each takes another fit.",
        examples=[["stress", "kappa ~ sex:stress"]],
    )
    unit: Literal["session", "timepoint", "animal"] | None = Field(
        None,
        description='What has its own parameters: each "session", an animal\'s sessions pooled in '
        'a "timepoint" and condition, or all those of an "animal". Unset, it is "timepoint", '
        "unless the task's main fits pool whole animals.",
        examples=["session"],
    )
    priors: PriorSet = Field(
        "weak",
        description='Of the group means: "weak" are those of [fitting], and "thesis" those of '
        "Table 2.1 of Zühlsdorff (2022), which were chosen for people.",
    )
    compare: bool | None = Field(
        None,
        description="Whether to work out the marginal likelihood and leave-one-out. Unset, that "
        "is done if there are several models.",
        examples=[True],
    )
    leave_out: LeftOut = Field(
        "animal", description='What leave-one-out leaves out. "session" needs that `unit`.'
    )
    chains: int = Field(Sampling.chains, ge=MIN_CHAINS, le=MAX_CHAINS, description="Markov chains.")
    draws: int = Field(
        Sampling.draws, ge=MIN_DRAWS, le=MAX_DRAWS, description="In each chain, after tuning."
    )
    retries: int = Field(
        Sampling.retries,
        ge=0,
        le=MAX_RETRIES,
        description="How often a fit that fails its checks is repeated with shorter steps or "
        "twice the draws.",
    )
    seed: int = Field(Sampling.seed, ge=0, description="Of the random numbers.")
    covariates: tuple[Covariate, ...] = ()

    @model_validator(mode="after")
    def _sessions_can_be_left_out(self) -> Self:
        if self.leave_out == "session" and self.unit != "session":
            raise ValueError('`leave_out = "session"` needs `unit = "session"`')
        return self
