"""Renders report.html, with its figures inside it."""

import base64
import mimetypes
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from flows.engine.record import RunRecord
from flows.engine.report_content import listing
from flows.study.tables.catalogue import TABLES


def render_report(
    record: RunRecord, tables: Mapping[str, pd.DataFrame], out_of_date: Sequence[str], folder: Path
) -> str:
    """The page for a run whose figures are in `folder`. `out_of_date` says what it lacks."""
    environment = Environment(
        loader=PackageLoader("flows.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    sections = [section for stage in record.stages.values() for section in stage.sections]
    problems = pd.DataFrame(
        [(problem.subject, problem.reason) for problem in record.problems], columns=["what", "why"]
    )
    return environment.get_template("report.html.jinja").render(
        record=record,
        out_of_date=out_of_date,
        sections=sorted(sections, key=lambda section: not section.leading),
        problems=listing(problems, "What failed or waits for a decision"),
        methods=[text for stage in record.stages.values() for text in stage.methods],
        tables=[(TABLES[name], len(frame)) for name, frame in tables.items()],
        embed=lambda file: _data_address(folder / file),
    )


def _data_address(path: Path) -> str:
    kind, _ = mimetypes.guess_type(path.name)
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
