"""What other stages need to know about the sessions table."""

import pandas as pd

from flows.study.tables.catalogue import TABLES


def session_factors(sessions: pd.DataFrame) -> list[str]:
    """The columns that a protocol or the factor table added, such as dose or phase."""
    declared = {column.name for column in TABLES["sessions"].columns}
    return [name for name in sessions.columns if name not in declared]
