"""The statisticians' pages and downloads."""

import os
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO
from urllib.parse import quote

from fastapi import APIRouter, HTTPException
from fastapi.responses import RedirectResponse, Response, StreamingResponse

from flows.engine.record import RunRecord
from flows.stages.status import study_status
from flows.web import results
from flows.web.site import Visit, Visitor

BUNDLES = {"all.zip": results.write_zip, "tables.xlsx": results.write_workbook}
SHOWN_TYPES = {".html": "text/html", ".png": "image/png", ".json": "application/json"}
SAVED_TYPES = {".csv": "text/csv", ".zip": "application/zip"}
# The report holds its own styles and pictures, and no file of results may run a script.
RESULTS_POLICY = "default-src 'none'; img-src data: 'self'; style-src 'unsafe-inline'"
NONE_YET = "There are no results yet. They appear when the study's first run ends."

router = APIRouter(prefix="/studies/{key}")


@router.get("/downloads")
def downloads_page(visit: Visitor, key: str) -> Response:
    visit.require("statistician")
    return _downloads(visit, key, None)


@router.post("/downloads")
def make_token(visit: Visitor, key: str) -> Response:
    user = visit.require("statistician")
    visit.study(key)
    return _downloads(visit, key, visit.site.accounts.new_token(user, "download"))


@router.api_route("/results/{name:path}", methods=["GET", "HEAD"])
def download(visit: Visitor, key: str, name: str, token: str = "") -> Response:
    token = token or visit.request.headers.get("authorization", "").removeprefix("Bearer ")
    holder = visit.site.accounts.holder_of(token, "download")
    if holder is None or holder.role == "technician":
        visit.require("statistician")
    study = visit.study(key)
    if not name:
        return RedirectResponse("../downloads")
    try:
        if name in BUNDLES:
            return _send(*results.bundle(study, BUNDLES[name]), f"{key}-{name}")
        file, record = results.open_result(study, name)
    except results.NotPublished:
        raise HTTPException(404, NONE_YET) from None
    if file is None:
        raise HTTPException(404, "The latest results have no such file.")
    return _send(file, record, name)


def _downloads(visit: Visit, key: str, token: str | None) -> Response:
    study = visit.study(key)
    try:
        record, tables = results.from_one_run(
            study, lambda folder, record: (record, results.describe_tables(folder))
        )
    except results.NotPublished:
        raise HTTPException(404, NONE_YET) from None
    site = visit.site.config.url or str(visit.request.base_url)
    names = [table["name"] for table in tables]
    return visit.page(
        "downloads.html",
        key=key,
        study=study,
        record=record,
        tables=tables,
        example="parameters" if "parameters" in names else names[0],
        address=f"{site.rstrip('/')}/studies/{quote(key)}/results",
        token=token,
        state=study_status(study, record),
    )


def _send(file: IO[bytes], record: RunRecord, name: str) -> Response:
    def chunks() -> Iterator[bytes]:
        with file:
            while chunk := file.read(1 << 20):
                yield chunk

    path = PurePosixPath(name)
    headers = {
        "Content-Length": str(os.fstat(file.fileno()).st_size),
        "Content-Security-Policy": RESULTS_POLICY,
        "X-Run-Id": record.run.id,
    }
    if path.suffix not in SHOWN_TYPES:
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(path.name)}"
    kind = (SHOWN_TYPES | SAVED_TYPES).get(path.suffix, "application/octet-stream")
    return StreamingResponse(chunks(), media_type=kind, headers=headers)
