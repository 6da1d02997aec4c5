"""Posterior predictive checks: do animals played from the posterior score as the real ones did?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from behaviour.fitting.hierarchical.analysis import HierarchicalModel
from behaviour.fitting.hierarchical.libraries import INTERVAL
from behaviour.fitting.hierarchical.posterior import Posterior
from behaviour.fitting.hierarchical.summaries import OVERALL, with_convergence
from behaviour.fitting.replay import FittedAnimal
from behaviour.statistics.scales import Array
from behaviour.statistics.variables import Factor

REPLICATES = 100


def predictive_check(
    analysis: HierarchicalModel,
    posterior: Posterior,
    animals: Sequence[FittedAnimal],
    seed: int = 0,
) -> pd.DataFrame:
    """A row per measure and cell of the formula's factors; none if nothing can be simulated.

    Each replicate plays every session again at one posterior draw of its unit's parameters. A
    measure is averaged over an animal's sessions, and then over the cell's animals.
    """
    random = np.random.default_rng(seed)
    values = analysis.natural(posterior.thinned(REPLICATES).x)
    found = [_replay(analysis, animal.with_rules(), values, random) for animal in animals]
    if not (measured := [each for each in found if each is not None]):
        return pd.DataFrame()
    table = pd.concat(measured, ignore_index=True).join(_cells(analysis), on="unit")
    per_animal = table.groupby(["measure", "level", "run", "animal"], observed=True)["value"].mean()
    means = per_animal.groupby(["measure", "level", "run"], observed=True).mean().unstack("run")
    observed, played = means[0], means.drop(columns=0)
    above = played.gt(observed, axis=0).sum(axis=1) + played.eq(observed, axis=0).sum(axis=1) / 2
    checks = pd.DataFrame(
        {
            "observed": observed,
            "predicted": played.median(axis=1),
            "conf.low": played.quantile((1 - INTERVAL) / 2, axis=1),
            "conf.high": played.quantile((1 + INTERVAL) / 2, axis=1),
            "p.above": above / played.count(axis=1),
        }
    )
    return with_convergence(
        checks.dropna().reset_index().astype({"level": "str"}), analysis, posterior
    )


def _replay(
    analysis: HierarchicalModel, animal: FittedAnimal, values: Array, random: np.random.Generator
) -> pd.DataFrame | None:
    """`run`, `unit`, `measure` and `value` for each session. Run 0 is the animal itself."""
    replay, model = animal.replay, analysis.model
    if replay is None:
        return None
    unit_of, tables = {unit.session_ids: i for i, unit in enumerate(analysis.units)}, []
    for fit in animal.fits:
        unit, real = unit_of[fit.session_ids], animal.trials_of(fit)
        runs = [real.assign(session=pd.factorize(real["session_id"])[0] + 1)]
        for row in values[:, unit].tolist():
            drawn = replace(fit, estimates=dict(zip(model.names, row, strict=True)))
            if (played := animal.simulate_in_turn(model, drawn, random)) is None:
                break
            runs.append(played)
        else:
            table = _measure(animal, runs, len(fit.session_ids)).assign(unit=unit)
            # With no rule to follow, a simulation merely copies some measures.
            tables.append(
                table if fit.rule else table[~table["measure"].isin(replay.rule_measures)]
            )
    return pd.concat(tables) if tables else None


def _measure(animal: FittedAnimal, runs: Sequence[pd.DataFrame], n_sessions: int) -> pd.DataFrame:
    tables = []
    # The real trials go through on their own, since they may have other columns.
    for first, frames in ((0, runs[:1]), (1, runs[1:])):
        trials = pd.concat(frames, ignore_index=True)
        run = first + np.repeat(np.arange(len(frames)), [len(each) for each in frames])
        trials["session_id"] = run * n_sessions + trials["session"].to_numpy() - 1
        tables.append(animal.compared_measures(animal.analysed(trials)))
    table = pd.concat(tables, ignore_index=True)
    return table[["measure", "value"]].assign(run=table["session_id"].astype(int) // n_sessions)


def _cells(analysis: HierarchicalModel) -> pd.DataFrame:
    """Each unit's animal, and its levels of the formula's factors."""
    design = analysis.hierarchy.design
    factors = [each for each in design.fixed.values.values() if isinstance(each, Factor)]
    codes = [tuple(each.codes[i] for each in factors) for i in range(len(design.rows))]
    names = {
        cell: ":".join(f.levels[code] for f, code in zip(factors, cell, strict=True)) or OVERALL
        for cell in sorted(set(codes), key=lambda cell: cell[::-1])
    }
    level = pd.Categorical([names[cell] for cell in codes], list(dict.fromkeys(names.values())))
    return pd.DataFrame({"animal": design.rows["animal"].to_numpy(), "level": level})
