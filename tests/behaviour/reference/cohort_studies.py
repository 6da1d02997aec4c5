"""Simulated studies with a known effect, or none, on the animals of cohort_animals.py."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tests.behaviour.reference import cohort_animals as plain


def logit(p):
    return np.log(p / (1 - p))


# Each parameter's mean and SD between animals, on its test scale.
SLOW_RATS = {
    "alpha_reward": (logit(0.08), 0.4),
    "alpha_nonreward": (logit(0.056), 0.4),
    "carry_over": (logit(0.9), 0.0),
    "beta": (np.log(0.3), 0.2),
    "kappa": (0.5, 0.3),
    "side_bias": (0.0, 0.0),
}
QUICK_RATS = SLOW_RATS | {
    "alpha_reward": (logit(0.4), 0.4),
    "alpha_nonreward": (logit(0.28), 0.4),
    "carry_over": (0.0, 0.5),
    "side_bias": (0.0, 0.3),
}
TRAITS = {
    "prt-belief": {
        "alpha": (-3.0, 1.0),
        "certainty": (-0.5, 0.7),
        "reward_sensitivity": (np.log(4), 0.5),
        "instruction_sensitivity": (1.5, 0.4),
        "initial_bias": (0.0, 0.3),
    },
    "leaky": {"retention": (logit(0.93), 0.8), "inverse_temperature": (np.log(5.3), 0.4)},
    "choice-two-rates+carry": {
        "alpha_free": (logit(0.4), 0.6),
        "alpha_forced": (logit(0.2), 0.6),
        "carry_over": (0.0, 0.4),
        "inverse_temperature": (np.log(5), 0.4),
    },
    "compression-scaled": {
        "alpha": (-1.8, 0.5),
        "alpha_perseveration": (-5.0, 0.5),
        "inverse_temperature": (np.log(5), 0.4),
        "scaling_perseveration": (0.0, 0.0),
        "scaling_inverse_temperature": (0.0, 0.0),
    },
}


@dataclass(frozen=True)
class Reversal:
    """Rats on 100 trials a day. `treated` says what gets the effect: days, trials or animals."""

    days: int
    reverse_every: int | None
    effect: dict = field(default_factory=dict)
    treated: str = "days"
    traits: dict = field(default_factory=lambda: SLOW_RATS)
    drift: float = 0.0  # how animals differ in their response, as a share of the SD between them
    lost: float = 0.0  # the share of treated days, but for the first, whose files are lost
    treated_days: int | None = None  # where treated animals have fewer
    n_animals: int = 16
    model = "ql4+bias+carry"

    def draw(self, rng, n_studies):
        """For each study, each animal's trials as arrays by name, with `treated` and `session`."""
        n, session = self.n_animals * n_studies, np.arange(self.days * 100) // 100
        treated = {
            "days": np.tile(session % 2, (n, 1)),
            "trials": (rng.random((n, len(session))) < 0.25).astype(int),
            "animals": np.arange(n)[:, None] % 2 + 0 * session,
        }[self.treated]
        x = plain.draw_parameters(rng, self.traits, n, 2, self.drift)
        for name, size in self.effect.items():
            x[name][:, 1] += size
        played = plain.play_reversal(rng, x, treated, 100, self.reverse_every)
        is_lost = (rng.random((n, self.days)) < self.lost)[:, session] & (session > 1)
        is_lost |= session >= (self.treated_days or self.days)
        return _by_study(
            played | {"treated": treated}, session, ~(is_lost & (treated == 1)), n_studies
        )


@dataclass(frozen=True)
class TwoGroups:
    """Controls and treated animals on another task. With `litters`, whole litters are treated."""

    model: str
    effect: dict = field(default_factory=dict)
    sizes: tuple[int, int] = (17, 15)
    litters: int = 0

    @property
    def n_animals(self):
        return sum(self.sizes)

    def draw(self, rng, n_studies):
        n, treated = self.n_animals * n_studies, np.tile(np.repeat([0, 1], self.sizes), n_studies)
        litter = np.arange(n) // (self.n_animals // self.litters) if self.litters else None
        x = plain.draw_parameters(rng, TRAITS[self.model], n, litter=litter)
        for name, size in self.effect.items():
            x[name][:, 0] += size * treated
        if self.model == "prt-belief":
            played, per_day = plain.play_reward(rng, x, 500), 100
        elif self.model == "leaky":
            played, per_day = plain.play_pavlovian(rng, x, 120), 300
        elif self.model == "compression-scaled":
            played, per_day = plain.play_compression(rng, x, np.tile([0.0, 1.0], (n, 1)), 200), 200
        else:
            played, per_day = plain.play_free_and_forced(rng, x, 4), 66
        shape = played["choice"].shape
        played["treated"] = np.broadcast_to(treated[:, None], shape)
        if self.litters:
            played["litter"] = np.broadcast_to(litter[:, None] % self.litters, shape)
        return _by_study(played, np.arange(shape[1]) // per_day, np.ones(shape, bool), n_studies)


def _by_study(played, session, kept, n_studies):
    animals = [
        {name: values[i, own] for name, values in played.items()} | {"session": session[own] + 1}
        for i, own in enumerate(kept)
    ]
    size = len(animals) // n_studies
    return [animals[first : first + size] for first in range(0, len(animals), size)]


def as_trials(study, labels=("left", "right")):
    """One study of reversal learning or of the reward task as a table, with the factor `dose`."""
    table = pd.concat(
        [pd.DataFrame(trials).assign(animal=f"R{i + 1:02}") for i, trials in enumerate(study)],
        ignore_index=True,
    )
    for name in table.columns.intersection(["choice", "stimulus"]):
        table[name] = np.array(labels)[table[name]]
    if "litter" in table:
        table["litter"] = "L" + table["litter"].astype(str)
    table["trial"] = table.groupby(["animal", "session"]).cumcount() + 1
    return table.assign(dose=np.array(["control", "treated"])[table.pop("treated")])
