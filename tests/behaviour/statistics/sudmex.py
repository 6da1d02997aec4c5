"""The connections of 94 real rats, from the SUDMEX alcohol and stress study."""

import numpy as np
import pandas as pd

from behaviour.statistics.formula import parse_formula

FORMULA = parse_formula("sex * stress * alcohol * age")
MEDIAN_AGES = {"ses-T1": "day 45", "ses-T2": "day 68", "ses-T3": "day 91", "ses-T5": "day 145"}


def read_connections(folder):
    """A row for each scan and connection, with Fisher's z as the value."""
    scans = pd.read_csv(folder / "RID_dataset.csv").set_index(["RID", "Ses"])
    design, values = [], []
    for path in sorted(folder.glob("ses-*/*/*.csv")):
        animal, session = path.name.split("_")[:2]
        group, sex = scans.loc[(animal, session), ["Group", "Sex"]]
        design.append((animal, sex, "Str" in group, "Alc" in group, MEDIAN_AGES[session]))
        matrix = pd.read_csv(path, index_col=0)
        first, second = np.triu_indices(len(matrix), 1)
        values.append(np.arctanh(matrix.to_numpy(float)[first, second]))
    rows = pd.DataFrame(design, columns=["animal", "sex", "stress", "alcohol", "age"])
    rows[["stress", "alcohol"]] = np.where(rows[["stress", "alcohol"]], "yes", "no")
    wide = pd.DataFrame(values, columns=matrix.columns[first] + " - " + matrix.columns[second])
    long = wide.melt(var_name="outcome", ignore_index=False)
    return long.join(rows).assign(scale="identity")
