import io

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from flows.study.tables.csv import as_csv, from_cell

TEXT = st.text(st.sampled_from('ab ,"\n=+-@(é'), min_size=1)


@given(st.lists(st.tuples(TEXT, st.floats(), st.integers(-(2**62), 2**62)), min_size=1), TEXT)
def test_pandas_reads_back_every_cell(rows, name):
    table = pd.DataFrame(rows, columns=[name, "number", "count"])
    kinds = {0: str, 1: float}
    back = pd.read_csv(io.StringIO(as_csv(table)), dtype=kinds)
    back = back.rename(columns=from_cell)
    pd.testing.assert_frame_equal(back.assign(**{name: back[name].map(from_cell)}), table)


def test_missing_cells_truth_and_times_are_spelt_as_r_reads_them():
    table = pd.DataFrame(
        {
            "ok": pd.array([True, None], "boolean"),
            "n": pd.array([None, 2], "Int8"),
            "day": pd.to_datetime(["2026-03-02", None]),
            "started": pd.to_datetime(["2026-03-02 10:15", "2026-03-03 00:00"]),
            "note": [None, "=1+1"],
        }
    )
    assert as_csv(table).splitlines() == [
        "ok,n,day,started,note",
        "TRUE,NA,2026-03-02,2026-03-02 10:15:00,NA",
        "NA,2,NA,2026-03-03 00:00:00,'=1+1",
    ]
