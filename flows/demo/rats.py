"""The demo's rats, and the reversal sessions that they play."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
from scipy.special import expit

from behaviour.tasks.reversal.simulation import simulate_sessions
from flows.study.planted import PlantedEffect

LITTERS = 12
SEXES_IN_A_LITTER = ("female", "female", "male", "male")
FIRST_DAYS = {"pre": date(2026, 3, 2), "post": date(2026, 4, 13)}
SESSIONS_PER_TIMEPOINT = 3
BOXES = 8
MODEL = "ql4+bias+carry"
KAPPA_RISE = 0.6

PLANTED = PlantedEffect(
    what="Stress raises κ in separated females only",
    analysis="parameters",
    outcome="kappa",
    weights={
        "sex": {"female": 1, "male": -1},
        "maternal_separation": {"separated": 1, "control": -1},
        "stress": {"after": 1, "before": -1},
    },
    size=KAPPA_RISE,
)

# Each parameter's mean and its spread between rats, on the scale on which it is tested.
TRAITS = {
    "alpha_reward": (0.3, 0.4),
    "alpha_nonreward": (-0.6, 0.4),
    "beta": (np.log(0.3), 0.2),
    "kappa": (0.4, 0.2),
    "side_bias": (0.0, 0.2),
    "carry_over": (-1.0, 0.4),
}
# Littermates are alike, and a rat drifts between time points: as shares of that spread.
LITTER_SHARE = 0.4
DRIFT_SHARE = 0.4
OMITTED_SHARE = 0.02
LATENCIES_S = {"initiation_time": 3.0, "response_time": 1.2, "collection_time": 1.5}


def demo_animals() -> pd.DataFrame:
    """48 rats. Whole litters are separated from their mothers, as in a real study."""
    rows = [
        (sex, f"L{litter + 1:02}", "separated" if litter % 2 else "control")
        for litter in range(LITTERS)
        for sex in SEXES_IN_A_LITTER
    ]
    animals = pd.DataFrame(rows, columns=["sex", "litter", "maternal_separation"])
    animals.insert(0, "animal", [f"R{number + 1:02}" for number in range(len(animals))])
    return animals


def true_parameters(animals: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """A row for each rat and time point."""
    rats = animals.merge(pd.Series(list(FIRST_DAYS), name="timepoint"), how="cross")
    litter, animal = pd.factorize(rats["litter"])[0], pd.factorize(rats["animal"])[0]
    for name, (mean, spread) in TRAITS.items():
        rats[name] = mean + spread * (
            LITTER_SHARE * random.normal(size=LITTERS)[litter]
            + random.normal(size=len(animals))[animal]
            + DRIFT_SHARE * random.normal(size=len(rats))
        )
    affected = rats.eval(
        "sex == 'female' and maternal_separation == 'separated' and timepoint == 'post'"
    )
    rats["kappa"] += KAPPA_RISE * affected
    rats["beta"] = np.exp(rats["beta"])
    for name in ("alpha_reward", "alpha_nonreward", "carry_over"):
        rats[name] = expit(rats[name])
    return rats


def play_sessions(
    truth: pd.DataFrame, random: np.random.Generator
) -> Iterator[tuple[str, datetime, pd.DataFrame]]:
    """Each session's rat, start and trials."""
    place_in_queue = pd.factorize(truth["animal"])[0]
    for place, rat in zip(place_in_queue, truth.to_dict("records"), strict=True):
        parameters = {name: rat[name] for name in TRAITS}
        trials = simulate_sessions(
            MODEL, parameters, n_sessions=SESSIONS_PER_TIMEPOINT, seed=random
        )
        first = datetime.combine(FIRST_DAYS[rat["timepoint"]], time(9))
        for number, session in trials.groupby("session"):
            started = first + timedelta(days=number - 1, minutes=50 * int(place // BOXES))
            yield rat["animal"], started, _with_omissions_and_times(session, random)


def _with_omissions_and_times(session: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """An omission comes before a choice and changes nothing, so it can be added afterwards."""
    repeats = 1 + (random.random(len(session)) < OMITTED_SHARE)
    trials = session.loc[session.index.repeat(repeats)]
    omitted = trials.index.duplicated(keep="last")
    trials = trials.drop(columns="session").reset_index(drop=True)
    trials["trial"] = trials.index + 1
    for name, median_s in LATENCIES_S.items():
        trials[name] = (median_s * random.lognormal(0.0, 0.5, len(trials))).round(2)
    trials.loc[omitted, ["choice", "correct", "response_time"]] = None
    trials.loc[omitted, "reward"] = 0
    trials["collection_time"] = trials["collection_time"].where(trials["reward"] == 1)
    return trials
