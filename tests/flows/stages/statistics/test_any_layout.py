"""However people lay out their tables, the results stay the same or the cause is named."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import behaviour
from behaviour.errors import InputError
from behaviour.names import ANIMAL_HEADINGS
from behaviour.sessions.factors import check_factor_names
from behaviour.statistics.compulsivity import compulsivity_groups
from flows.engine.stage import Run
from flows.stages.run import design_tables
from flows.stages.sessions.factors import read_factor_table, session_conditions
from flows.stages.statistics.plan import model_jobs
from flows.stages.statistics.sources import ROW_IDS, own_table
from flows.study.decisions import read_decisions
from flows.study.folder import open_study
from tests.flows.studies import make_study

SETTINGS = """
sessions.factor_table = "doses.csv"
design.factors = ["group", "phase"]
timepoints = [
    { name = "pre", factors = { phase = "before" } },
    { name = "post", factors = { phase = "after" } },
]
statistics.analyses = [
    { name = "measures", table = "measures", formula = "{design} + dose + weight" },
    { name = "parameters", table = "parameters", timepoint = "post" , formula = "group + age" },
    { name = "own", table = "sucrose.csv", formula = "preference ~ group * phase" },
]
"""
# The columns that the statistics read in our own tables.
OURS = (
    *("timepoint", "task", "session", "session_id", "fit_id", "scan", "status", "included"),
    *("block", "measure", "parameter", "estimate", "model", "method", "unit", "role"),
    *("outcome", "value", "scale", "at_bound", "phase", "dose", "group", "id"),
)
RANDOM = np.random.default_rng(0)
ANIMALS = pd.DataFrame(
    {
        "animal": [f"R{i:02}" for i in range(10)],
        "group": ["control", "stress"] * 5,
        "age": RANDOM.integers(60, 90, 10),
    }
)


def grid(**columns):
    columns = {"animal": ANIMALS["animal"], **columns}
    return pd.DataFrame(product(*columns.values()), columns=list(columns))


def noisy(rows, name):
    of_animal = RANDOM.normal(size=10)[rows["animal"].str[1:].astype(int)]
    return rows.assign(**{name: (of_animal + RANDOM.normal(size=len(rows))).round(3)})


SESSIONS = grid(timepoint=["pre", "post"], session=[1, 2], task=["reversal"], status=["ok"])
SESSIONS["started"] = pd.to_datetime([f"2026-03-2{day} 10:00" for day in range(4)] * 10)
SESSIONS["session_id"] = SESSIONS["animal"] + SESSIONS["started"].dt.strftime("_%F")
FITS = grid(timepoint=["pre", "post"], task=["reversal"], model=["ql4"], role=["main"])
RESULTS = {
    "measures": noisy(SESSIONS.drop(columns=["status", "started"]), "value").assign(
        measure="win_stay", block=pd.array([None] * 40, "Int64")
    ),
    "parameters": noisy(FITS, "estimate").assign(
        fit_id=FITS.index.astype(str), parameter="kappa", method="map", unit="timepoint"
    ),
}
TABLES = {
    "animals.csv": ANIMALS,
    "doses.csv": SESSIONS[["animal"]].assign(
        date=SESSIONS["started"].dt.date,
        dose=["0", "0.5", "0.50", "0"] * 10,
        weight=RANDOM.integers(280, 340, 40),
    ),
    "sucrose.csv": noisy(grid(timepoint=["pre", "post"]), "preference"),
    "shocks.csv": grid(session=[1, 2, 3]).assign(shocks=RANDOM.integers(0, 20, 30)),
    "decisions.csv": pd.DataFrame(
        {
            "when": [f"2026-04-0{day}T10:00:00+00:00" for day in (1, 2, 3, 4, 5)],
            "action": ["exclude", "include", "exclude", "include", "exclude"],
            "target": ["R01", "R01", "R02", "R02", "R02"],
        }
    ),
    "pilot.csv": noisy(grid(day=[1, 2, 3]), "y"),
}


def inputs(folder, tables):
    """All that the tables give the fits and the tests, by the functions that a run calls."""
    for name, table in tables.items():
        table.to_csv(folder / name, index=False)
    study = open_study(folder)
    run = Run(study, None, read_decisions(study), design_tables(study) | RESULTS)
    factors = read_factor_table(study, SESSIONS, run.tables["animals"])
    try:
        check_factor_names(list(factors), [*SESSIONS, *run.tables["timepoints"]])
    except InputError as error:
        raise InputError(f"doses.csv: {error}") from None
    run.tables["sessions"] = SESSIONS.join(factors)
    pooled = ["animal", "timepoint", *session_conditions(factors, study.settings)]
    groups = compulsivity_groups(own_table(run, "shocks.csv", ["session", "shocks"]))
    jobs = [job for asked in study.settings.statistics.analyses for job in model_jobs(run, asked)]
    modelled = [job.rows.drop(columns=list(ROW_IDS), errors="ignore") for job in jobs]
    return [
        list(run.tables["sessions"].groupby(pooled).ngroup()),
        groups.to_csv(),
        *(str(job.analysis.formula) for job in jobs),
        *(sorted(table.to_csv(index=False).splitlines()) for table in modelled),
    ]


def pilot_results(folder, with_power=False):
    pilot = {"table": folder / "pilot.csv", "formula": "y ~ group", "join": folder / "animals.csv"}
    found = list(behaviour.lme(**pilot).anova.loc[0, ["den.df", "p.value"]])
    if with_power:
        found += list(behaviour.power(**pilot, animals=[8], difference=1.5, simulations=20).power)
    return found


def rearranged(table, random):
    """With its rows and columns shuffled, and another heading over its IDs."""
    heading = str(random.choice(ANIMAL_HEADINGS[:7])).replace("_", " ")
    table = table.rename(columns={"animal": heading.title() if random.random() < 0.5 else heading})
    return table.iloc[random.permutation(len(table)), random.permutation(table.shape[1])]


def with_column(table, name, random):
    """With one more column, which holds labels or numbers and describes the animal."""
    labels = [["pre", "post"], ["CMS", "LH"], ["1", "2", "3"], ["mcmc", "excluded"]]
    values = random.permutation(np.resize(labels[random.integers(4)], 10))
    ids = table["animal" if "animal" in table else "target"]
    return table.assign(**{name: values[ids.str[1:].astype(int)]})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("layouts") / "study", SETTINGS).root


@pytest.fixture(scope="module")
def expected(folder):
    return inputs(folder, TABLES), pilot_results(folder, with_power=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_rows_and_the_heading_of_the_ids_change_nothing(folder, expected, seed):
    random = np.random.default_rng(seed)
    tables = {name: rearranged(table, random) for name, table in TABLES.items()}
    assert inputs(folder, tables) == expected[0]
    assert pilot_results(folder, with_power=True) == pytest.approx(expected[1])


@pytest.mark.parametrize("name", OURS)
def test_a_column_named_like_ours_changes_nothing_or_is_refused_by_name(folder, expected, name):
    random = np.random.default_rng(OURS.index(name))
    changed = [file for file, table in TABLES.items() if name not in table]
    while True:
        tables = TABLES | {file: with_column(TABLES[file], name, random) for file in changed}
        try:
            found = inputs(folder, {file: rearranged(t, random) for file, t in tables.items()})
            pilot = pilot_results(folder)
            break
        except InputError as error:
            assert name in str(error)
            # Go on without that table's column, so that a refusal hides no fault in the others.
            changed.remove(next((file for file in changed if file in str(error)), "animals.csv"))
    assert found == expected[0] and pilot == pytest.approx(expected[1][:2])
