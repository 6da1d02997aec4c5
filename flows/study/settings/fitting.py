"""The [fitting] section of study.toml."""

from typing import Any, Literal

from pydantic import Field

from flows.study.settings.section import Section

Unit = Literal["session", "timepoint", "animal"]
Method = Literal["grid", "map", "em"]

_UNITS = (
    '"session" fits each session, "timepoint" pools an animal\'s sessions in a time point, and '
    '"animal" pools all of them.'
)


class Steps(Section):
    """Evenly spaced values."""

    first: float
    last: float
    step: float = Field(gt=0)


class FittingSettings(Section):
    """Which learning models are fitted, how, and which fits go on to the statistics. All but
    the last are for reversal learning; other tasks have theirs under [tasks.NAME]."""

    models: tuple[str, ...] | None = Field(
        None,
        description="The models to fit and compare. Unset, they are the thesis's eight and "
        "no-learning. A name can add terms, fix a parameter, or point to a file in the study. "
        "Where stimuli change sides, the seven stimulus models take the place of the eight. "
        "Diffusion models are fitted only if named.",
        examples=[["ql3", "ql4+bias", "bl-memory(memory=4)", "my_models.py:LEAKY", "no-learning"]],
    )
    grid: tuple[Unit, ...] = Field(
        ("session",), description=f"What is fitted by the exact grid search. {_UNITS}"
    )
    map: tuple[Unit, ...] = Field(
        ("session", "timepoint"), description="What is fitted by maximum a posteriori."
    )
    em: tuple[Unit, ...] = Field(
        (),
        description="What is fitted by empirical Bayes. Every new session refits every animal.",
        examples=[["timepoint"]],
    )
    main_model: str | None = Field(
        None,
        description="The model whose parameters go on to the statistics. Unset, it is "
        "ql4+bias+carry, or rl2-side-stim+bias+carry where stimuli change sides. Choose it before "
        "you look at group results.",
        examples=["ql3+bias"],
    )
    main_method: Method | None = Field(
        None,
        description='How the main model is fitted. Unset, it is "map", or "em" where conditions '
        "take turns within an animal, as in a crossover.",
        examples=["em"],
    )
    main_unit: Unit = Field("timepoint", description="What the main model is fitted to.")
    conditions: tuple[str, ...] | None = Field(
        None,
        description="Sessions are pooled only if they agree on these factors. Unset, they must "
        "agree on all of their factors. A column of the trials, such as a laser, gives each of its "
        "levels its own parameters.",
        examples=[["dose"]],
    )
    one_pass: bool = Field(
        True,
        description="Fit an animal's conditions together, with what it learned running through all "
        "its sessions in their true order. If false, each is fitted as if the others had not "
        "happened, which makes false effects in a crossover.",
    )
    start_value: float = Field(
        0.0, ge=0, le=1, description="A Q-learner's value of each side when a session starts."
    )
    grids: dict[str, Steps | tuple[float, ...]] = Field(
        default_factory=dict,
        description="A parameter's grid, as steps or as a list, in place of the default.",
        examples=[{"kappa": {"first": -3, "last": 3, "step": 0.1}, "beta": [0.1, 0.3, 1]}],
    )
    priors: dict[str, tuple[float, float]] = Field(
        default_factory=dict,
        description="A parameter's prior in place of the default: its mean and SD on its scale "
        "(logit for rates, log for beta).",
        examples=[{"alpha_reward": [-2.0, 1.5]}],
    )
    recovery_simulations: int = Field(
        0,
        ge=0,
        le=100_000,
        description="Simulations of each model for parameter recovery and the confusion matrix. "
        "0 is none; 100 takes minutes, and is redone after every new session.",
    )


THESIS: dict[str, Any] = {"main_model": "ql4", "main_method": "grid", "main_unit": "session"}
