from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviour.errors import InputError
from behaviour.statistics.compulsivity import compulsivity_groups, k_means


@given(st.lists(st.integers(0, 20), min_size=3, max_size=6).filter(lambda v: len(set(v)) > 2))
def test_no_assignment_beats_k_means(values):
    values = np.array(values, float)

    def spread(codes):
        return sum(np.var(values[codes == g]) * np.sum(codes == g) for g in set(codes))

    codes = k_means(values, 3)
    best = min(
        spread(np.array(c)) for c in product(range(3), repeat=len(values) - 1) for c in [(0, *c)]
    )
    assert spread(codes) == pytest.approx(best)
    assert (np.diff(codes[np.argsort(values)]) >= 0).all()


def shocks():
    counts = {"a": [9, 0, 1], "b": [0, 1, 1], "c": [0, 6, 7], "d": [0, 15, 17], "e": [5, 5]}
    rows = [(a, 8 + i, n) for a, own in counts.items() for i, n in enumerate(own)]
    return pd.DataFrame(rows, columns=["animal", "session", "shocks"])


def test_groups_come_from_the_last_two_sessions_in_any_row_order():
    groups = compulsivity_groups(shocks().iloc[::-1])
    assert list(groups.compulsivity[:4]) == ["low", "low", "medium", "high"]
    assert list(groups.mean_shocks[:4]) == [0.5, 1, 6.5, 16]
    assert pd.isna(groups.compulsivity[4]) and groups.reason[4] == "no count for session 10"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([shocks()] * 2), "repeats an animal's session"),
        (shocks().assign(shocks=-1), "cannot be"),
        (shocks().assign(shocks=2), "3 groups cannot be made"),
        (shocks().query("session == 8"), "need 2 sessions"),
    ],
)
def test_a_faulty_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        compulsivity_groups(table)
