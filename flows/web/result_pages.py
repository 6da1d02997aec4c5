"""The statisticians' pages and downloads."""

import os
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Annotated
from urllib.parse import quote

from fastapi import APIRouter, Form, HTTPException
from fastapi.responses import RedirectResponse, Response, StreamingResponse

from flows.engine.record import RunRecord
from flows.stages.status import folder_status
from flows.web import results
from flows.web.accounts import User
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
    return _downloads(visit, key, visit.require("statistician"))


@router.post("/downloads")
def change_tokens(visit: Visitor, key: str, end: Annotated[bool, Form()] = False) -> Response:
    user, accounts = visit.require("statistician"), visit.site.accounts
    visit.folder(key)
    if end:
        accounts.end_download_tokens(user)
    token = None if end else accounts.new_token(user, "download")
    return visit.show_once(f"/studies/{quote(key)}/downloads", token=token)


@router.api_route("/results/{name:path}", methods=["GET", "HEAD"])
def download(visit: Visitor, key: str, name: str, token: str = "") -> Response:
    token = token or visit.request.headers.get("authorization", "").removeprefix("Bearer ")
    holder = visit.site.accounts.holder_of(token, "download")
    if holder is None or holder.role == "technician":
        visit.require("statistician")
    study = visit.folder(key)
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


def _downloads(visit: Visit, key: str, user: User) -> Response:
    study = visit.folder(key)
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
        record=record,
        tables=tables,
        example="parameters" if "parameters" in names else names[0],
        address=f"{site.rstrip('/')}/studies/{quote(key)}/results",
        token=visit.shown().get("token"),
        tokens=visit.site.accounts.download_tokens(user),
        state=folder_status(study.root, record),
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
