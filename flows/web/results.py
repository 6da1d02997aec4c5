"""Reading a study's results while a run may be swapping them, and bundling them."""

import json
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

import pandas as pd
import pyarrow.parquet as pq
from filelock import FileLock

from behaviour.readers.folders import visible_files
from flows.engine.publish import published_folder
from flows.engine.record import RECORD_FILE, RunRecord
from flows.study.files import atomic_path, sha256_of
from flows.study.folder import Study

Result = TypeVar("Result")
ATTEMPTS = 20
EXCEL_ROWS = 1_048_575
# A table with a row per trial would take minutes to write and to open.
MOST_CELLS_ON_A_SHEET = 2_000_000


class NotPublished(Exception):
    pass


def from_one_run(study: Study, read: Callable[[Path, RunRecord], Result]) -> Result:
    """What `read` makes of the results' folder, tried again if a run replaced it meanwhile."""
    for _ in range(ATTEMPTS):
        folder = published_folder(study)
        try:
            before = (folder / RECORD_FILE).read_bytes()
            result = read(folder, RunRecord.model_validate_json(before))
            if (folder / RECORD_FILE).read_bytes() == before:
                return result
        except (FileNotFoundError, shutil.Error):
            time.sleep(0.02)
    raise NotPublished


def open_result(study: Study, name: str) -> tuple[IO[bytes] | None, RunRecord]:
    """An open file stays whole after its run is replaced. None if the results have no such file."""

    def read(folder: Path, record: RunRecord) -> tuple[IO[bytes] | None, RunRecord]:
        # Looked up among the names that there are, so that no path can lead elsewhere.
        paths = {path.relative_to(folder).as_posix(): path for path in visible_files(folder)}
        return (paths[name].open("rb") if name in paths else None), record

    return from_one_run(study, read)


def describe_tables(folder: Path) -> list[dict[str, Any]]:
    """The resources of datapackage.json, each with its number of `rows`."""
    package = json.loads((folder / "datapackage.json").read_bytes())
    return [
        table | {"rows": pq.read_metadata(folder / f"{table['name']}.parquet").num_rows}
        for table in package["resources"]
    ]


def bundle(study: Study, write: Callable[[Path, IO[bytes]], None]) -> tuple[IO[bytes], RunRecord]:
    """The file that `write` makes of one run's results. It is kept until the next run's is made."""
    kept = study.state / "downloads"
    kept.mkdir(parents=True, exist_ok=True)
    with FileLock(kept / f".{write.__name__}.lock"), tempfile.TemporaryDirectory() as aside:
        copy = Path(aside) / "results"

        def read(folder: Path, record: RunRecord) -> tuple[Path, RunRecord]:
            path = kept / f"{write.__name__}-{sha256_of(folder / RECORD_FILE)}"
            if not path.exists():
                shutil.rmtree(copy, ignore_errors=True)
                shutil.copytree(folder, copy)
            return path, record

        path, record = from_one_run(study, read)
        if not path.exists():
            for earlier in kept.glob(f"{write.__name__}-*"):
                earlier.unlink()
            with atomic_path(path) as partial, partial.open("wb") as file:
                write(copy, file)
        return path.open("rb"), record


def write_zip(folder: Path, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in visible_files(folder):
            archive.write(path, path.relative_to(folder.parent))


def write_workbook(folder: Path, file: IO[bytes]) -> None:
    """A sheet about the run, the dictionary, and a sheet for each table. Text stays text."""
    from xlsxwriter import Workbook

    record = RunRecord.model_validate_json((folder / RECORD_FILE).read_bytes())
    tables = describe_tables(folder)
    fitting = [table["name"] for table in tables if _fits_a_sheet(table)]
    about = [
        ("study", record.study),
        ("run", f"{record.run.name} ({record.run.id})"),
        ("finished", record.finished.isoformat()),
        *(
            (t["name"], "Too large for a sheet: use its CSV.")
            for t in tables
            if not _fits_a_sheet(t)
        ),
        *record.versions.items(),
        *((f"settings.{name}", json.dumps(value)) for name, value in record.settings.items()),
        *{n: d for stage in record.stages.values() for n, d in stage.sources.items()}.items(),
    ]
    dictionary = [
        (table["name"], field["name"], field["type"], field["description"])
        for table in tables
        for field in table["schema"]["fields"]
    ]
    options = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd hh:mm",
    }
    with Workbook(file, options) as workbook:
        _add_sheet(workbook, "about", pd.DataFrame(about, columns=["item", "value"]))
        columns = ["table", "column", "type", "description"]
        _add_sheet(workbook, "dictionary", pd.DataFrame(dictionary, columns=columns))
        for name in fitting:
            _add_sheet(workbook, name, pd.read_parquet(folder / f"{name}.parquet"))


def _fits_a_sheet(table: dict[str, Any]) -> bool:
    cells = table["rows"] * len(table["schema"]["fields"])
    return bool(table["rows"] <= EXCEL_ROWS and cells <= MOST_CELLS_ON_A_SHEET)


def _add_sheet(workbook: Any, name: str, table: pd.DataFrame) -> None:
    sheet = workbook.add_worksheet(name[:31])
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(table.columns), 18)
    bold = workbook.add_format({"bold": True})
    for column, heading in enumerate(table.columns):
        sheet.write_string(0, column, heading, bold)
    # By type, since the library's `write` is slow and takes some text for formulas or links.
    by_kind = {"b": sheet.write_boolean, "M": sheet.write_datetime, "O": sheet.write_string}
    writers = [by_kind.get(dtype.kind, sheet.write_number) for dtype in table.dtypes]
    cells = table.astype(object).where(table.notna(), None)
    for number, row in enumerate(cells.itertuples(index=False, name=None), start=1):
        for column, cell in enumerate(row):
            if cell is not None:
                writers[column](number, column, cell)
