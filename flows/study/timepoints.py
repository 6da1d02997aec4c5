"""Which time point a day belongs to, for sessions and scans alike."""

from collections.abc import Sequence

import pandas as pd

from flows.errors import StudyError
from flows.study.settings.design import Timepoint


def uses_ages(timepoints: Sequence[Timepoint]) -> bool:
    return any(t.min_age_days is not None or t.max_age_days is not None for t in timepoints)


def ages_in_days(animal: pd.Series, day: pd.Series, animals: pd.DataFrame) -> pd.Series:
    """NaN where the birth date is not known."""
    if "birth_date" not in animals:
        return pd.Series(float("nan"), index=day.index)
    born = animals.set_index("animal")["birth_date"].reindex(animal).set_axis(day.index)
    return (day - born.dt.normalize()).dt.days


def timepoints_holding(
    timepoints: Sequence[Timepoint], animal: pd.Series, day: pd.Series, animals: pd.DataFrame
) -> pd.DataFrame:
    """A column for each time point: whether its dates and ages take in that animal's day."""
    if uses_ages(timepoints) and "birth_date" not in animals:
        raise StudyError("Time points by age need a `birth_date` column in the animals table.")
    age_days = ages_in_days(animal, day, animals)
    return pd.DataFrame({t.name: _holds(t, day, age_days) for t in timepoints})


def _holds(timepoint: Timepoint, day: pd.Series, age_days: pd.Series) -> pd.Series:
    tests = []
    if timepoint.first_day:
        tests.append(day >= pd.Timestamp(timepoint.first_day))
    if timepoint.last_day:
        tests.append(day <= pd.Timestamp(timepoint.last_day))
    if timepoint.min_age_days is not None:
        tests.append(age_days >= timepoint.min_age_days)
    if timepoint.max_age_days is not None:
        tests.append(age_days <= timepoint.max_age_days)
    if not tests:
        return pd.Series(False, index=day.index)
    return pd.concat(tests, axis="columns").all(axis="columns")
