"""The tests that an analysis asks for: whose maps, and which design for each term."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from behaviour.errors import InputError
from behaviour.statistics.exchange import TermDesign, term_designs
from behaviour.statistics.formula import Formula, parse_formula, quote
from behaviour.statistics.scan_protocols import PROTOCOL, with_protocol_shares
from behaviour.statistics.selection import matching
from behaviour.statistics.variables import choices, require_columns, with_levels
from flows.engine.stage import Run
from flows.stages.statistics.plan import with_covariates
from flows.stages.statistics.sources import animal_table, study_clusters, with_named_columns
from flows.stages.voxelwise.steps import SpaceFiles
from flows.study.settings.statistics import Covariate
from flows.study.settings.voxelwise import VoxelAnalysis
from rodent_mri.inference.voxelwise import WeightedMaps

MEAN = "mean"


@dataclass(frozen=True)
class TermTest:
    """One term of one analysis, at one time point or change."""

    asked: VoxelAnalysis
    timepoint: str
    formula: Formula
    design: TermDesign
    animals: pd.DataFrame
    maps: list[WeightedMaps]
    space: SpaceFiles
    protocols: tuple[str, ...] = ()  # of the scans, if the design allows for several
    refusal: str | None = None  # why it is not to be run

    @property
    def term(self) -> str:
        return self.design.term


def plan_tests(run: Run, asked: VoxelAnalysis) -> Iterator[TermTest]:
    maps = _maps(run, asked)
    for label, weights in _timepoint_weights(run, asked, maps).items():
        used = maps[maps["timepoint"].isin(list(weights))]
        scanned = used.groupby("animal")["timepoint"].nunique() == len(weights)
        animals = matching(animal_table(run), dict(asked.where))
        animals = animals[animals["animal"].isin(scanned.index[scanned])]
        formula = _formula(run, asked, animals)
        animals = _with_predictors(run, asked, animals, formula, None if asked.change else label)
        if len(animals) < 3:
            raise InputError(f"At {label}, {len(animals)} animals have a map and every predictor.")
        weighted = [_weighted(run, used[used["animal"] == a], weights) for a in animals["animal"]]
        shares = _protocol_shares(run, used, weights).loc[animals["animal"]]
        if PROTOCOL in animals and animals[PROTOCOL].nunique() > 1:  # that of a covariate's scans
            theirs = pd.get_dummies(animals[PROTOCOL], prefix="covariate", prefix_sep=": ")
            shares = shares.join((theirs - theirs.mean()).set_axis(shares.index))
        shares = shares.loc[:, shares.any()]
        designs = term_designs(
            animals,
            formula,
            test_mean=True,
            clusters=study_clusters(run),
            equal_spreads=run.study.settings.statistics.df != "robust",
        )
        for design in _chosen(asked, designs):
            test = TermTest(asked, label, formula, design, animals, weighted, _space(run, used))
            try:
                adjusted = with_protocol_shares(design, shares)
            except InputError as error:
                yield replace(test, refusal=str(error))
            else:
                protocols = () if adjusted is design else tuple(shares)
                yield replace(test, design=adjusted, protocols=protocols)


def _maps(run: Run, asked: VoxelAnalysis) -> pd.DataFrame:
    maps = run.tables.get("maps", pd.DataFrame(columns=["kind"]))
    maps = maps[maps["kind"] == asked.maps]
    if maps.empty:
        raise InputError(f"No analysed scan has a {asked.maps} map. See [imaging] in study.toml.")
    maps = _of_one_task(maps, asked.task)
    if asked.of is None:
        return maps
    if asked.of not in set(maps["of"]):
        known = list(maps["of"].unique())
        raise InputError(
            f"There is no {asked.maps} map of {asked.of!r}. {choices(asked.of, known)}"
        )
    return maps[maps["of"] == asked.of]


def _of_one_task(maps: pd.DataFrame, task: str | None) -> pd.DataFrame:
    """An animal's runs are averaged, which only repeats of one task may be."""
    tasks = list(maps["task"].dropna().unique())
    if task is None and len(tasks) > 1:
        raise InputError(
            f"Its maps are of the tasks {' and '.join(tasks)}, which are never pooled. Name one, "
            f'as in task = "{tasks[0]}".'
        )
    if task is not None and task not in tasks:
        raise InputError(f"No such map is of the task {task!r}. {choices(task, tasks)}")
    return maps if task is None else maps[maps["task"] == task]


def _timepoint_weights(
    run: Run, asked: VoxelAnalysis, maps: pd.DataFrame
) -> dict[str, dict[str, float]]:
    order = list(run.tables["timepoints"]["timepoint"])
    scanned = list(with_levels(maps["timepoint"], order).cat.categories)
    named = asked.change or ([asked.timepoint] if asked.timepoint else scanned)
    for name in named:
        if name not in scanned:
            raise InputError(f"No scan is at the time point {name!r}. {choices(name, scanned)}")
    if asked.change:
        return {f"{named[1]} - {named[0]}": {named[0]: -1, named[1]: 1}}
    return {name: {name: 1} for name in named}


def _formula(run: Run, asked: VoxelAnalysis, animals: pd.DataFrame) -> Formula:
    factors = [f for f in run.study.settings.design.factors if f in animals]
    crossed = " * ".join(quote(f) for f in factors if animals[f].nunique() > 1)
    return replace(parse_formula(asked.formula or crossed or "1", animals.columns), response=None)


def _with_predictors(
    run: Run, asked: VoxelAnalysis, animals: pd.DataFrame, formula: Formula, timepoint: str | None
) -> pd.DataFrame:
    """The animals that have every predictor. One that no table gives is a model parameter."""
    if "timepoint" in formula.columns:
        raise InputError(
            "A voxel-wise test has one map for each animal, so `timepoint` cannot be a term. "
            'To compare time points, give change = ["pre", "post"].'
        )
    rows = animals.assign(timepoint=timepoint) if timepoint else animals
    for covariate in asked.covariates:
        rows = with_covariates(run, rows, covariate)
    fitted = set(run.tables["parameters"]["parameter"]) if "parameters" in run.tables else set()
    if wanted := tuple(name for name in formula.columns if name not in rows and name in fitted):
        if timepoint not in set(run.tables["parameters"]["timepoint"]):
            raise InputError(
                f"Say which time point {wanted[0]} is to come from, as in "
                'covariates = [{ table = "parameters", timepoint = "pre" }].'
            )
        own = Covariate(table="parameters", outcomes=wanted, timepoint=timepoint)
        rows = with_covariates(run, rows, own)
    rows = with_named_columns(run, rows, formula)
    require_columns(rows, formula.columns)
    kept = [
        name
        for name in ("animal", PROTOCOL, *study_clusters(run))
        if name in rows and name not in formula.columns
    ]
    return rows.dropna(subset=formula.columns)[[*kept, *formula.columns]]


def _weighted(run: Run, of_animal: pd.DataFrame, weights: Mapping[str, float]) -> WeightedMaps:
    runs = of_animal["timepoint"].value_counts()
    return [
        (run.study.root / file, weights[timepoint] / int(runs[timepoint]))
        for file, timepoint in zip(of_animal["file"], of_animal["timepoint"], strict=True)
    ]


def _protocol_shares(run: Run, maps: pd.DataFrame, weights: Mapping[str, float]) -> pd.DataFrame:
    """For each animal, the weight that each protocol's scans have in its map."""
    protocols = maps["scan"].map(run.tables["scans"].set_index("scan")[PROTOCOL])
    at_timepoint = pd.get_dummies(protocols).groupby([maps["animal"], maps["timepoint"]]).mean()
    signs = at_timepoint.index.get_level_values("timepoint").map(weights)
    return at_timepoint.mul(list(signs), axis="index").groupby("animal").sum()


def _chosen(asked: VoxelAnalysis, designs: list[TermDesign]) -> list[TermDesign]:
    mean, *others = designs
    designs = [replace(mean, term=MEAN), *others]
    if not asked.terms:
        return designs if asked.change or not others else others
    by_parts = {frozenset(design.term.split(":")): design for design in designs}
    wanted = {frozenset(map(str.strip, term.split(":"))): term for term in asked.terms}
    for parts, term in wanted.items():
        if parts not in by_parts:
            known = [design.term for design in designs]
            raise InputError(f"{term!r} is not a term of the formula. {choices(term, known)}")
    return [by_parts[parts] for parts in wanted]


def _space(run: Run, maps: pd.DataFrame) -> SpaceFiles:
    if maps["space"].nunique() > 1:
        raise InputError(
            f"Its maps are in different templates ({', '.join(maps['space'].unique())}). "
            'To compare time points, set `imaging.template = "study"`.'
        )
    files = run.tables["spaces"].set_index("space").loc[maps["space"].iloc[0]]
    image, mask, labels = (run.study.root / files[name] for name in ("image", "mask", "labels"))
    return SpaceFiles(image, mask, labels, run.study.atlas / "labels.tsv")
