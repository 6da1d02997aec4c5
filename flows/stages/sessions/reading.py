"""Reads every file in raw/ into one table of sessions and one of trials."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from flows.engine.stage import Run
from flows.engine.step import Step
from flows.stages.sessions.steps import read_session_file
from flows.study.files import visible_files
from flows.study.intake import study_protocols


@dataclass(frozen=True)
class Found:
    """What the files hold. A session is named by its `file` and its `record` in that file."""

    files: pd.DataFrame
    sessions: pd.DataFrame
    trials: pd.DataFrame
    factors: list[str]


def read_raw_files(run: Run) -> Found:
    study = run.study
    paths = {path.relative_to(study.root).as_posix(): path for path in visible_files(study.raw)}
    how = {"protocols": study_protocols(study), "date_order": study.settings.sessions.date_order}
    steps = [
        Step(
            f"read {file}",
            read_session_file,
            {"path": path, **how},
            writes_to=study.derivatives / "sessions" / path.relative_to(study.raw),
        )
        for file, path in paths.items()
    ]
    results = dict(zip(paths, run.runner.run("read session files", steps), strict=True))
    read = {file: result for file, result in results.items() if result.error is None}
    return Found(
        files=pd.DataFrame(
            [(file, "failed" if r.error else "ok", r.error) for file, r in results.items()],
            columns=["file", "status", "reason"],
        ),
        sessions=_stack({file: r.files["sessions.arrow"] for file, r in read.items()}),
        trials=_stack({file: r.files["trials.arrow"] for file, r in read.items()}),
        factors=list(dict.fromkeys(name for result in read.values() for name in result.value)),
    )


def _stack(paths: dict[str, Path]) -> pd.DataFrame:
    """Joined in Arrow, because a study can have thousands of small files."""
    if not paths:
        return pd.DataFrame()
    how = pa.ipc.IpcReadOptions(use_threads=False)
    tables = [pa.ipc.open_file(p.read_bytes(), options=how).read_all() for p in paths.values()]
    files = pa.array(paths).take(np.repeat(range(len(paths)), list(map(len, tables))))
    # The first table's note of its pandas types would not cover columns that only others have.
    stacked = pa.concat_tables(tables, promote_options="permissive").replace_schema_metadata()
    whole_numbers = {pa.int8(): pd.Int8Dtype(), pa.int16(): pd.Int16Dtype()}
    frame: pd.DataFrame = stacked.append_column("file", files).to_pandas(
        types_mapper=whole_numbers.get
    )
    return frame
