"""The work of a hierarchical fit, done in worker processes. Later steps read the first's draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from behaviour.fitting.hierarchical.request import LeftOut, Sampling, Structure
from behaviour.fitting.replay import FittedAnimal
from behaviour.fitting.units import Unit
from flows.console import console
from flows.stages.fits.spec import ModelSpec

if TYPE_CHECKING:
    from behaviour.fitting.hierarchical.analysis import Analysis

CHAINS, DRAWS = "chains.npz", "draws.nc"


@dataclass(frozen=True)
class Job:
    """One model of one analysis. `rows` describes the `units`."""

    spec: ModelSpec
    units: Sequence[Unit]
    rows: pd.DataFrame
    structure: Structure

    def prepare(self) -> "Analysis":
        from behaviour.fitting.hierarchical.analysis import prepare

        return prepare(self.spec.model, self.units, self.structure, self.rows)


def sample_job(job: Job, sampling: Sampling, out: Path, threads: int, title: str) -> None:
    def progress(news: str) -> None:
        console.print(f"{title}: {news}", style="dim")

    job.prepare().sample(sampling, threads=threads, progress=progress).save(out / CHAINS)


def summarise_job(
    job: Job, chains: Path, contrasts: Sequence[str], out: Path
) -> list[dict[str, Any]]:
    from behaviour.fitting.hierarchical.export import save_draws
    from behaviour.fitting.hierarchical.summaries import posterior_tables, traces, unit_summaries

    analysis = job.prepare()
    posterior = analysis.load(chains)
    save_draws(analysis, posterior, out / DRAWS)
    tables = posterior_tables(analysis, posterior, contrasts)
    _write(tables | {"traces": traces(analysis, posterior)}, out)
    return unit_summaries(analysis, posterior)


def assess_job(job: Job, chains: Path, left_out: LeftOut, seed: int, out: Path) -> None:
    from behaviour.fitting.hierarchical.comparison import assess

    analysis = job.prepare()
    _write(assess(analysis, analysis.load(chains), left_out, seed), out)


def check_job(job: Job, chains: Path, cases: Sequence[FittedAnimal], seed: int, out: Path) -> None:
    from behaviour.fitting.hierarchical.predictive import predictive_check

    analysis = job.prepare()
    if len(checks := predictive_check(analysis, analysis.load(chains), cases, seed)):
        _write({"posterior_checks": checks}, out)


def read_tables(files: Mapping[str, Path]) -> dict[str, pd.DataFrame]:
    """Those that a step wrote."""
    return {
        path.stem: pd.read_parquet(path) for path in files.values() if path.suffix == ".parquet"
    }


def _write(tables: Mapping[str, pd.DataFrame], out: Path) -> None:
    for name, table in tables.items():
        table.to_parquet(out / f"{name}.parquet", index=False)
