"""The [[voxelwise]] sections of study.toml."""

from typing import Literal, Self

from pydantic import Field, model_validator

from flows.study.settings.section import Section
from flows.study.settings.statistics import NAME, Covariate, Label


class VoxelAnalysis(Section):
    """A permutation test at every voxel of the animals' maps. Repeat it for each analysis."""

    name: str = Field(pattern=NAME, description="Its name in the results.", examples=["amygdala"])
    maps: str = Field(
        "seed",
        description='A region\'s "seed" or "dual_regression" map, a "network" of the group ICA, or '
        'the log "jacobian" of the anatomicals. A "relative_jacobian" has overall size removed.',
    )
    of: str | None = Field(
        None, description="The seed region, or the network's number.", examples=["amygdala"]
    )
    task: str | None = Field(
        None,
        description="Use only runs with this BIDS task label, where rest has several.",
        examples=["restawake"],
    )
    formula: str | None = Field(
        None,
        description="Fixed terms over the animals table, the model parameters and any "
        "`covariates`. Unset, it crosses the design's factors that belong to animals.",
        examples=["kappa + sex + maternal_separation"],
    )
    terms: tuple[str, ...] = Field(
        (),
        description='The terms to test; "mean" is the mean map. Unset, it is every term, and the '
        "mean of a change.",
        examples=[["kappa"]],
    )
    timepoint: str | None = Field(
        None, description="Test this time point. Unset, each is tested.", examples=["pre"]
    )
    change: tuple[str, str] | None = Field(
        None,
        description="Test each animal's change from the first of these time points to the second.",
        examples=[["pre", "post"]],
    )
    where: dict[str, Label | tuple[Label, ...]] = Field(
        {}, description="Use only animals with these values.", examples=[{"sex": "female"}]
    )
    sides: Literal["two-sided", "positive", "negative"] = Field(
        "two-sided", description="Which sign of t counts. An F test has no sides."
    )
    permutations: int = Field(5000, ge=99, le=100_000, description="Permutations for each term.")
    random_seed: int = Field(0, ge=0, description="Seeds the permutations.")
    alpha: float = Field(
        0.05, gt=0, lt=1, description="A cluster's voxels have a corrected p of at most this."
    )
    covariates: tuple[Covariate, ...] = ()

    @model_validator(mode="after")
    def _names_its_maps(self) -> Self:
        from rodent_mri.measures.registry import map_measures

        if self.maps not in (known := map_measures()):
            raise ValueError(f"`maps` is {self.maps!r}, and must be one of {', '.join(known)}")
        if (self.of is not None) != known[self.maps].has_several:
            raise ValueError("`of` names the seed or network, and Jacobian maps take none")
        if self.change and (self.timepoint or len(set(self.change)) < 2):
            raise ValueError("`change` takes two different time points, in place of `timepoint`")
        return self
