"""The full draws, in the netCDF layout that ArviZ reads."""

from pathlib import Path

import numpy as np

from behaviour.fitting.hierarchical.analysis import Analysis
from behaviour.fitting.hierarchical.posterior import Posterior


def save_draws(analysis: Analysis, posterior: Posterior, file: Path) -> None:
    """`arviz.from_netcdf` opens it. `value` is in natural units, and the rest on the scales."""
    import xarray as xr

    hierarchy, draws, chains = analysis.hierarchy, posterior.draws, posterior.chains
    lead, (n_chains, n_draws) = ("chain", "draw"), chains.log_density.shape
    place = {"chain": np.arange(n_chains), "draw": np.arange(n_draws)}
    coefficients = hierarchy.to_design @ draws.coefficients
    reasons = hierarchy.design.reasons(np.eye(coefficients.shape[2]))
    coefficients[:, :, reasons.astype(bool)] = np.nan
    variables = {
        "coefficient": ((*lead, "term", "parameter"), coefficients),
        "spread": ((*lead, "level", "parameter"), draws.spreads),
        "value": ((*lead, "unit", "parameter"), analysis.natural(draws.x)),
    }
    labels = {
        "parameter": list(analysis.model.names),
        "term": hierarchy.design.fixed.names,
        "level": [level.name for level in hierarchy.levels],
        "unit": [unit.id for unit in analysis.units],
        "animal": ("unit", [unit.columns["animal"] for unit in analysis.units]),
        "scale": ("parameter", [each.scale for each in analysis.model.parameters]),
    }
    failures = posterior.diagnostics.failures
    about = {
        "model": analysis.model.name,
        "formula": str(hierarchy.design.formula),
        "priors": analysis.structure.priors,
        "converged": f"no: {'; '.join(failures)}" if failures else "yes",
    }
    records = {
        "lp": chains.log_density,
        "energy": chains.energy,
        "diverging": chains.diverging,
        "n_steps": chains.n_steps,
    }
    groups = {
        "posterior": xr.Dataset(variables, place | labels, about),
        "sample_stats": xr.Dataset({name: (lead, each) for name, each in records.items()}, place),
    }
    xr.DataTree.from_dict(groups).to_netcdf(file, engine="h5netcdf")
