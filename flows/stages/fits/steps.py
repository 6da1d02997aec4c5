"""The work of fitting, done in worker processes. numba is imported only when one has work."""

from collections.abc import Sequence
from typing import Any

from behaviour.fitting.choices import Choices, refusal
from flows.stages.fits.spec import ModelSpec


def fit_unit(spec: ModelSpec, method: str, choices: Choices) -> dict[str, Any]:
    from behaviour.fitting.methods import summarise_one

    return summarise_one(spec.model, method, choices, spec.baseline)


def fit_population(spec: ModelSpec, units: Sequence[Choices]) -> list[dict[str, Any] | str]:
    """Each unit's summary, or why it could not take part."""
    from behaviour.fitting.methods import summarise_em

    reasons = [refusal(spec.model, choices) for choices in units]
    usable = [choices for choices, reason in zip(units, reasons, strict=True) if not reason]
    summaries = iter(summarise_em(spec.model, usable, spec.baseline) if usable else ())
    return [reason or next(summaries) for reason in reasons]


def profile_session(spec: ModelSpec, choices: Choices) -> dict[str, list]:
    from behaviour.fitting.grid import likelihood_profile

    return dict(likelihood_profile(spec.model, choices).to_dict("list"))
