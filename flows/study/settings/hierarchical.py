"""The [[hierarchical]] sections of study.toml."""

from pydantic import Field

from flows.study.settings.section import Section
from flows.study.settings.statistics import NAME


class Hierarchical(Section):
    """A hierarchical Bayesian fit. Repeat it for each analysis."""

    name: str = Field(pattern=NAME, description="Its name in the results.", examples=["kappa"])
