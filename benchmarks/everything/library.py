"""The Python functions, each already called once. Memory is that of the whole process."""

from functools import partial

import pandas as pd

from behaviour.fitting.choices import by_session
from behaviour.fitting.methods import fit_all
from behaviour.fitting.units import make_units
from behaviour.models.catalogue import get_model
from behaviour.protocols.load import load_protocol
from behaviour.readers.sessions import read_files
from behaviour.statistics.model import fit_model
from behaviour.statistics.tidy import anova
from behaviour.tasks.reversal.measures import measures
from benchmarks.everything.commands import FORMULA
from benchmarks.everything.inputs import PROTOCOL
from benchmarks.everything.measure import measure


def run(inputs):
    sessions, trials, _ = read_files([inputs.trials])
    units = make_units(sessions.assign(timepoint="all"), by_session(trials), "timepoint")
    fit = partial(fit_all, get_model("ql4"), units=[unit.choices for unit in units])
    outcomes = pd.read_csv(inputs.outcomes)
    cases = {
        "read, a file for each session": lambda: read_files(
            inputs.files, [load_protocol(PROTOCOL)]
        ),
        "read, one table": lambda: read_files([inputs.trials]),
        "measures": lambda: measures(trials),
        **{f"fit ql4 by {m}, pooled": partial(fit, m) for m in ("grid", "map", "em")},
        "mixed model": lambda: anova(fit_model(outcomes, FORMULA)),
    }
    for name, work in cases.items():
        if inputs.is_small:
            work()
        yield name, measure(work)
