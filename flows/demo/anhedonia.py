"""The second demo: rats reared in adversity, on the reward task and the two value tasks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
from scipy.special import logit

from behaviour.models.catalogue import get_model
from behaviour.models.parameters import from_scale
from behaviour.tasks.registry import get_task
from flows.study.folder import Study
from flows.study.intake import add_protocol
from flows.study.planted import PlantedEffect
from flows.study.tables.csv import as_csv

LITTERS = 12
TREATMENTS_IN_A_LITTER = ("vehicle", "vehicle", "drug", "drug")
LITTER_SHARE, DRIFT_SHARE = 0.4, 0.4  # of the spread between rats
MEDIAN_RESPONSE_S = 2.0
BOXES = 8

_REARING = {"rearing": {"adversity": 1.0, "control": -1.0}}
_DOSING = {
    "treatment": {"drug": 1.0, "vehicle": -1.0},
    "timepoint": {"treated": 1.0, "baseline": -1.0},
}


@dataclass(frozen=True)
class Course:
    """One task as the rats do it. `traits` are each parameter's mean and SD on its test scale."""

    task: str
    first_days: Mapping[str, date]
    n_sessions: int
    traits: Mapping[str, tuple[float, float]]


COURSES = (
    Course(
        "reward",
        {"baseline": date(2026, 3, 2), "treated": date(2026, 4, 13)},
        5,
        {
            "alpha": (logit(0.05), 0.5),
            "certainty": (logit(0.4), 0.4),
            "reward_sensitivity": (np.log(4), 0.3),
            "instruction_sensitivity": (1.5, 0.25),
            "initial_bias": (0.0, 0.02),
        },
    ),
    Course(
        "pavlovian",
        {"baseline": date(2026, 3, 9)},
        2,
        {"retention": (logit(0.93), 0.4), "inverse_temperature": (np.log(5.5), 0.25)},
    ),
    Course(
        "choice-value",
        {"baseline": date(2026, 3, 16)},
        4,
        {
            "alpha_free": (logit(0.4), 0.4),
            "alpha_forced": (logit(0.2), 0.4),
            "carry_over": (logit(0.5), 0.4),
            "inverse_temperature": (np.log(5), 0.25),
        },
    ),
)


def _effect(
    what: str, analysis: str, outcome: str, weights: dict, size: float | None
) -> PlantedEffect:
    return PlantedEffect(what=what, analysis=analysis, outcome=outcome, weights=weights, size=size)


_REWARD = "reward-parameters"
# Those with no size were not put in directly: they follow from the effect above them.
PLANTED = (
    _effect("Adversity lowers reward sensitivity", _REWARD, "reward_sensitivity", _REARING, -0.8),
    _effect("and so the response bias", "reward-measures", "log_b", _REARING, None),
    _effect("It leaves the learning rate alone", _REWARD, "alpha", _REARING, 0.0),
    _effect("The drug sharpens discrimination", _REWARD, "instruction_sensitivity", _DOSING, 0.5),
    _effect(
        "and so raises policy complexity", "reward-measures", "policy_complexity", _DOSING, None
    ),
    _effect(
        "Adversity shortens the memory for rewards",
        "pavlovian-parameters",
        "retention",
        _REARING,
        -1.5,
    ),
    _effect(
        "Adversity makes free choices noisier",
        "choice-value-parameters",
        "inverse_temperature",
        _REARING,
        -0.6,
    ),
)


def write_study(
    study: Study, random: np.random.Generator, litters: int = LITTERS
) -> list[PlantedEffect]:
    """The animals, their true parameters, and a file for each day of each task in the inbox."""
    animals = _animals(litters)
    (study.root / "animals.csv").write_text(as_csv(animals), encoding="utf-8")
    add_protocol(study, "abet-reward")
    truths = []
    for course in COURSES:
        truth = _true_parameters(course, animals, random)
        trials = pd.concat(_play(course, truth, random), ignore_index=True)
        for day, rows in trials.groupby(trials["started"].dt.date):
            table = _abet_report(rows) if "rich" in rows else rows
            (study.inbox / f"{day}_{course.task}.csv").write_text(as_csv(table), encoding="utf-8")
        long = truth.melt(["animal", "timepoint"], list(course.traits), "parameter", "true")
        truths.append(long.assign(task=course.task))
    (study.root / "true_parameters.csv").write_text(as_csv(pd.concat(truths)), encoding="utf-8")
    return list(PLANTED)


def _animals(litters: int) -> pd.DataFrame:
    """Whole litters are reared in adversity, and littermates are split between the treatments."""
    rows = [
        (f"L{litter + 1:02}", "adversity" if litter % 2 else "control", treatment)
        for litter in range(litters)
        for treatment in TREATMENTS_IN_A_LITTER
    ]
    animals = pd.DataFrame(rows, columns=["litter", "rearing", "treatment"])
    animals.insert(0, "animal", [f"R{number + 1:02}" for number in range(len(animals))])
    return animals


def _true_parameters(
    course: Course, animals: pd.DataFrame, random: np.random.Generator
) -> pd.DataFrame:
    """A row for each rat and time point, in natural units."""
    rats = animals.merge(pd.Series(list(course.first_days), name="timepoint"), how="cross")
    litter, animal = pd.factorize(rats["litter"])[0], pd.factorize(rats["animal"])[0]
    groups = [rats[name] for name in (*_REARING, *_DOSING)]
    model = get_model(get_task(course.task).models.main)
    for name, (mean, spread) in course.traits.items():
        values = mean + spread * (
            LITTER_SHARE * random.normal(size=litter.max() + 1)[litter]
            + random.normal(size=len(animals))[animal]
            + DRIFT_SHARE * random.normal(size=len(rats))
        )
        # Each group's mean is then exactly what is planted.
        values += mean - pd.Series(values).groupby(groups).transform("mean").to_numpy()
        for effect in PLANTED:
            if (effect.analysis, effect.outcome) == (f"{course.task}-parameters", name):
                weights = [rats[factor].map(levels) for factor, levels in effect.weights.items()]
                values += (effect.size or 0) * (np.array(weights) > 0).all(axis=0)
        rats[name] = from_scale(values, model.parameter(name).scale)
    return rats


def _play(
    course: Course, truth: pd.DataFrame, random: np.random.Generator
) -> Iterator[pd.DataFrame]:
    task = get_task(course.task)
    for place, rat in zip(pd.factorize(truth["animal"])[0], truth.to_dict("records"), strict=True):
        parameters = {name: rat[name] for name in course.traits}
        trials = task.simulate(
            task.models.main, parameters, n_sessions=course.n_sessions, seed=random
        )
        first = datetime.combine(course.first_days[rat["timepoint"]], time(9))
        first += timedelta(minutes=50 * int(place // BOXES))
        times = (MEDIAN_RESPONSE_S * random.lognormal(0.0, 0.4, len(trials))).round(2)
        trials = trials.assign(
            animal=rat["animal"],
            started=first + pd.to_timedelta(trials.pop("session") - 1, unit="D"),
            response_time=np.where(trials["choice"].notna(), times, np.nan),
        )
        # Which line is the rich one is counterbalanced.
        yield trials.assign(rich=("long", "short")[place % 2]) if task.instructed_by else trials


def _abet_report(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each session, as the protocol `abet-reward` reads it."""
    is_long = (trials["stimulus"] == "rich") == (trials["rich"] == "long")
    series = {
        "No. Correct": trials["correct"],
        "Line Length": np.where(is_long, 1, 2),
        "Rewarded": trials["reward"],
        "Response Latency": trials["response_time"],
    }
    wide = trials[["animal", "trial"]].assign(**series).pivot(index="animal", columns="trial")
    wide.columns = [f"Trial Analysis - {name} ({trial})" for name, trial in wide.columns]
    sessions = trials.groupby("animal")
    head = {
        "Schedule name": "PRT " + sessions["rich"].first() + " rich",
        "Schedule run date": sessions["started"].first(),
        "End Summary - Trials Completed (1)": sessions.size(),
        "End Summary - Rewards (1)": sessions["reward"].sum(),
    }
    return pd.concat([pd.DataFrame(head), wide], axis="columns").reset_index(names="Animal ID")
