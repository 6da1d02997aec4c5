"""The [statistics] section of study.toml."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from flows.study.settings.section import Section

Df = Literal["robust", "kenward-roger", "satterthwaite", "containment"]
ParameterTests = Literal["auto", "population", "estimates"]
Label = str | bool | int | float
# A name is also that of a folder.
NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$"


class Outcomes(Section):
    """Outcomes from one table."""

    table: str = Field(
        description="A result table, such as `measures`, `parameters`, `volumes` or "
        "`connectivity`, or a file of your own in the study folder with a column `animal`.",
        examples=["parameters"],
    )
    outcomes: tuple[str, ...] = Field(
        (),
        description="Measures, parameters, regions or connections, where * stands for any text; "
        "in other tables, columns. Unset, it is all of the former.",
        examples=[["kappa", "alpha*"]],
    )
    task: str | None = Field(
        None,
        description="The task, which must be named if the rows would be of more than one.",
        examples=["reward"],
    )
    timepoint: str | None = Field(None, description="Use this time point only.", examples=["pre"])
    where: dict[str, Label | tuple[Label, ...]] = Field(
        {},
        description="Use only rows with these values. It can also choose another model, method, "
        "side, kind or block than the usual one.",
        examples=[{"sex": "female"}],
    )
    value: str | None = Field(
        None,
        description="The column to analyse, if not the table's usual one.",
        examples=["fraction_of_brain"],
    )
    scale: Literal["identity", "log", "logit", "sqrt"] | None = Field(
        None,
        description="The scale to test on. Unset, rates are logits, β is a log, and all else is "
        "tested as it is.",
        examples=["log"],
    )


class Covariate(Outcomes):
    """Outcomes of another table as columns for the formula: one value for each animal at the
    time point named, or else for each animal and time point."""


class ModelAnalysis(Outcomes):
    """A mixed model for each of some outcomes. Repeat it for each analysis."""

    name: str = Field(pattern=NAME, description="Its name in the results.", examples=["stickiness"])
    formula: str | None = Field(
        None,
        description="In lme4's syntax; the outcome and the random part may be left out. Unset, it "
        "crosses the design's factors, for which {design} can also stand.",
        examples=["sex * maternal_separation + weight"],
    )
    contrasts: tuple[str, ...] = Field(
        (),
        description="What to compare, and within what. Unset, it is every simple effect.",
        examples=[["stress | sex:maternal_separation"]],
    )
    family: Literal["gaussian", "binomial", "poisson"] = Field(
        "gaussian",
        description='"binomial" is for an outcome of 0 and 1, or cbind(successes, failures) in the '
        'formula. "poisson" is for counts.',
    )
    df: Literal[Df, "asymptotic"] | None = Field(
        None,
        description='Replaces `statistics.df` here. A binomial or Poisson model is "robust" unless '
        'this is "asymptotic", which gives the z tests of glmer.',
        examples=["satterthwaite"],
    )
    parameter_tests: ParameterTests | None = Field(
        None, description="Replaces `statistics.parameter_tests` here.", examples=["estimates"]
    )
    rank_tests: bool = Field(
        False, description="Repeat each contrast by Wilcoxon's rank-sum or signed-rank test."
    )
    note: str | None = Field(
        None, description="A sentence about it for the report.", examples=["Planned in advance."]
    )
    covariates: tuple[Covariate, ...] = ()


class Correlation(Section):
    """Correlations of `x` with `y`, or within `x`, over animals. Repeat it for each family."""

    name: str = Field(pattern=NAME, description="Its name in the results.", examples=["links"])
    method: Literal["auto", "pearson", "spearman"] = Field(
        "auto",
        description='"auto" is Pearson where both variables pass Shapiro-Wilk, else Spearman.',
    )
    control: str | None = Field(
        None,
        description="Makes the correlations partial: a formula over the animals table.",
        examples=["sex * maternal_separation"],
    )
    x: Outcomes
    y: Outcomes | None = None


class Compulsivity(Section):
    """The factor `compulsivity`, by k-means on the shocks taken in punished sessions."""

    table: str | None = Field(
        None,
        description="A file in the study folder with the columns animal, session and shocks.",
        examples=["shocks.csv"],
    )
    last_sessions: int = Field(2, ge=1, description="How many of the last sessions count.")
    groups: Literal[2, 3] = Field(3, description="Low and high, or low, medium and high.")


class StatisticsSettings(Section):
    """The tests. With no analysis declared, every table is tested on the design's factors."""

    df: Df = Field(
        "robust",
        description='How to test. "robust" lets spreads differ, by cluster-robust errors with '
        "small-sample df. With the others, which are classical, the only groupings allowed for are "
        "`litter` and `design.clusters`.",
    )
    random: Literal["design", "reduced", "animal"] = Field(
        "design",
        description='The random part of a formula that has none. "design" is litter, cage and '
        "animal, each by condition where that has several rows, and litter by factors that part "
        'littermates; "reduced" drops the interactions of litter; '
        '"animal" is (1 | animal) alone.',
    )
    adjust: Literal["tukey", "holm", "none"] = Field(
        "tukey", description="The adjustment within each family of contrasts."
    )
    parameter_tests: ParameterTests = Field(
        "auto",
        description='How a model\'s parameters are tested. "population" fits the formula in the '
        "population's mean and tests it there, and \"estimates\" tests the animals' own estimates. "
        '"auto" is the first wherever the second would mislead: for em, in crossovers, and where '
        "groups have unequal numbers of choices or differ greatly.",
    )
    correlate_within_groups: bool = Field(
        True,
        description="Make the default correlations partial on the animals' groups, so that a "
        "group difference in two variables does not pass for a link between them.",
    )
    keep_defaults: bool = Field(
        False, description="Run the default analyses and correlations beside those you declare."
    )
    plotted_outcomes: int = Field(
        6, ge=1, le=24, description="How many outcomes of an analysis are drawn, by smallest p."
    )
    compulsivity: Compulsivity = Field(default_factory=Compulsivity)
    analyses: tuple[ModelAnalysis, ...] = ()
    correlations: tuple[Correlation, ...] = ()

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        declared: tuple[ModelAnalysis | Correlation, ...] = (*self.analyses, *self.correlations)
        names = [each.name.casefold() for each in declared]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two analyses are named {repeated[0]!r}")
        return self


THESIS: dict[str, Any] = {"df": "containment", "random": "animal", "correlate_within_groups": False}
