"""The tables and figures of `fit` and `recover`. Only what is asked for is computed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from behaviour.errors import InputError
from behaviour.fitting.replay import FittedAnimal, fitted_animals
from behaviour.fitting.tables import Fitted, fit_tables, stack
from behaviour.fitting.units import Unit
from behaviour.models.catalogue import get_model
from behaviour.models.model import Model
from flows.cli.fitting import Data, with_likelihood
from flows.console import console

if TYPE_CHECKING:
    from flows.stages.figures import Plot

Item = TypeVar("Item")


@dataclass(frozen=True)
class Analysis:
    data: Data
    models: list[Model]
    method: str
    held_out: bool = False

    def table(self, name: str) -> pd.DataFrame:
        if name == "parameters":
            return with_likelihood(self._tables)
        if name == "response_times":
            return self._times
        if name in ("model_comparison", "model_pairs"):
            return self._comparison[name]
        if name == "trial_values":
            return self._values
        if name == "profile":
            return pd.concat(self._profile(unit) for unit in _tracked(self.data.units, "Profiles"))
        if name in ("predicted_measures", "choice_curves"):
            if name not in self._checks:
                raise InputError(
                    "These sessions cannot be simulated: the better side is not known."
                )
            return self._checks[name]
        return self._tables[name]

    def plots(self) -> list["Plot"]:
        from flows.stages.fits import figures

        task, job = self.data.task, (self.models[0].name, self.method, self.data.units[0].kind)
        tables = self._tables | self._comparison | self._checks
        session = None
        if task.has_reversals:
            session = figures.typical_session(self.data.trials, self._values)
        if session is not None and job[1:] == ("grid", "session"):
            name = session["session_id"].iloc[0]
            tables["profile"] = self._profile(next(u for u in self.data.units if u.id == name))
        plots = figures.estimate_plots(task, tables, job) + figures.check_plots(
            task, tables, session
        )
        if self.models[0].response:
            tables["response_times"] = self._times
            plots += figures.response_time_plots(task, tables, [job])
        return plots + figures.comparison_plots(task, tables, job, job)

    def recover(self, simulations: int, seed: int, against_rivals: bool) -> dict[str, pd.DataFrame]:
        from behaviour.fitting.recovery import recover

        rivals = self.models if against_rivals else []
        return stack(
            recover(model, rivals, self.method, self._cases, simulations=simulations, seed=seed)
            for model in _tracked(self.models, "Recovering")
        )

    def _fit(self, model: Model) -> list[Fitted]:
        from behaviour.fitting.methods import summarise_em, summarise_one

        units, baseline = self.data.units, get_model(self.data.task.models.baseline)
        if self.method == "em":
            summaries = summarise_em(model, [unit.choices for unit in units], baseline)
            if not summaries[0]["converged"]:
                console.print(f"The prior of {model.name} had not settled.", style="yellow")
        else:
            summaries = [
                summarise_one(model, self.method, unit.choices, baseline, held_out=self.held_out)
                for unit in _tracked(units, f"Fitting {model.name}")
            ]
        return [
            Fitted(u, model.name, self.method, s) for u, s in zip(units, summaries, strict=True)
        ]

    @cached_property
    def _first(self) -> list[Fitted]:
        return self._fit(self.models[0])

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        return fit_tables(self._first + [each for m in self.models[1:] for each in self._fit(m)])

    @cached_property
    def _comparison(self) -> dict[str, pd.DataFrame]:
        from behaviour.fitting.comparison import compare_models, compare_pairs

        fits, models = self._tables["fits"], {model.name: model for model in self.models}
        return {
            "model_comparison": compare_models(fits),
            "model_pairs": compare_pairs(fits, models),
        }

    @cached_property
    def _cases(self) -> list[FittedAnimal]:
        return fitted_animals(
            self._first,
            self.data.trials,
            self.data.rules,
            self.data.task.replay,
            self.data.task.cut_at(self.data.cut),
        )

    @cached_property
    def _values(self) -> pd.DataFrame:
        from behaviour.fitting.checks import values_table

        return pd.concat(values_table(self.models[0], case) for case in self._cases)

    @cached_property
    def _times(self) -> pd.DataFrame:
        from behaviour.fitting.checks import response_times_table

        if not self.models[0].response:
            raise InputError(f"{self.models[0].name} does not model response times. Try rlddm.")
        return pd.concat(response_times_table(self.models[0], case) for case in self._cases)

    @cached_property
    def _checks(self) -> dict[str, pd.DataFrame]:
        from behaviour.fitting.checks import predictive_checks

        cases = _tracked(self._cases, "Simulating")
        return stack(predictive_checks(self.models[0], case) for case in cases)

    def _profile(self, unit: Unit) -> pd.DataFrame:
        from behaviour.fitting.grid import likelihood_profile

        profile = likelihood_profile(self.models[0], unit.choices)
        profile.insert(0, "unit_id", unit.id)
        return profile


def save_plots(plots: Sequence["Plot"], folder: Path) -> None:
    from flows.stages.figures import save_figure

    folder.mkdir(parents=True, exist_ok=True)
    for plot in plots:
        save_figure(plot.function, plot.arguments, f"{plot.name}.png", folder)
        console.print(f"{folder / plot.name}.png: {plot.caption}")


def _tracked(items: Sequence[Item], title: str) -> Iterable[Item]:
    if len(items) < 2 or not console.is_terminal:
        return items
    from rich.progress import track

    return track(items, title, console=console, transient=True)
