"""The record's hooks, called as a study calls them."""

import io

import numpy as np
import pandas as pd

from behaviour.models.catalogue import get_model
from behaviour.tasks.registry import get_task
from tests.behaviour.reference import reward_animals as plain


def test_every_table_is_made_and_every_figure_drawn():
    task, rng, parts = get_task("reward"), np.random.default_rng(0), {}
    settings, model = task.settings(surrogates=40), get_model(task.models.main)
    for animal, group in enumerate(["_control", "_control", "$5 $^{", "$5 $^{"]):
        p = plain.draw_rat(model.name, rng)
        trials = plain.as_trials(plain.play_rat(model.name, p, rng, 2), f"r{animal}")
        tables = {"measures": task.measures(trials, settings), **task.tables(trials, settings)}
        for own in task.own_tables:
            if own.per == "fit":
                tables[own.name] = own.make(model, p, trials, settings, rng)
            assert set(tables[own.name]) - {"session_id"} == {each.name for each in own.columns}
        for name, table in tables.items():
            session = table["session_id"].str[-1].astype(int) if "session_id" in table else None
            keyed = table.assign(animal=animal, group=group, timepoint="all", session=session)
            parts.setdefault(name, []).append(keyed)
    tables = {name: pd.concat(each, ignore_index=True) for name, each in parts.items()}
    for analysis in task.analyses:
        assert tables[analysis.table][list(analysis.outcomes)].notna().all(axis=None)

    sections = task.describe(tables)
    assert len(sections) == 4
    for (plot,) in (section.plots for section in sections):
        figure = plot.function(**plot.arguments)
        figure.savefig(io.BytesIO(), dpi=30)
        assert all(axis.has_data() and axis.get_ylabel() for axis in figure.axes)
        assert " _control" in [text.get_text() for text in figure.legends[0].get_texts()]
    assert [each.title for each in task.describe({"measures": tables["measures"]})] == [
        "Response bias"
    ]
