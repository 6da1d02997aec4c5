"""The technicians' pages: upload, the grid, and each rat's sessions."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Annotated, Literal
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Form, HTTPException, Query
from fastapi.responses import RedirectResponse, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from flows.errors import USER_ERRORS
from flows.study.decisions import record_decision
from flows.study.folder import Study
from flows.web.blind import BlindSession, blind_sessions, blind_unused_columns
from flows.web.grid import curve_points, make_grid, scored_by_task, time_key
from flows.web.live_sessions import SessionsSnapshot
from flows.web.site import AT_THE_PC, Visit, Visitor
from flows.web.uploads import MOST_FILES, ReceivedFile, log_uploads, receive

NOT_CHECKED = "The file is kept, but its sessions cannot be checked now. Tell the scientist."

router = APIRouter(prefix="/studies/{key}")
log = logging.getLogger("rodent-pheno")


@dataclass(frozen=True)
class BlindVerdict:
    """An uploaded file's verdict, as a technician may see it."""

    name: str
    outcome: str
    note: str
    rows: list[BlindSession]


@router.get("/")
def grid_page(visit: Visitor, key: str, back: Annotated[int, Query(ge=0)] = 0) -> Response:
    if visit.user and visit.user.role == "statistician":
        return RedirectResponse(f"/studies/{quote(key)}/downloads", 303)
    visit.require("technician")
    study = visit.study(key)
    snapshot, rows = _rows(visit, key, study)
    waiting = [row for row in rows if row.status in ("unknown_animal", "conflict", "failed")]
    return visit.page(
        "grid.html",
        key=key,
        study=study,
        grid=make_grid(snapshot.animals, rows, back),
        back=back,
        waiting=waiting,
        curve_points=curve_points,
    )


@router.post("/upload")
async def upload(visit: Visitor, key: str) -> Response:
    # The body is read by hand, so that none of it is stored for someone who may not upload.
    user = visit.require("technician")
    study = await run_in_threadpool(visit.study, key)
    limit_mb = study.settings.service.max_upload_mb
    if int(visit.request.headers.get("content-length", 0)) > limit_mb * 1e6:
        raise HTTPException(
            413, f"One upload may hold {limit_mb:g} MB. Send fewer files at a time."
        )
    async with visit.request.form(max_files=MOST_FILES, max_fields=10) as form:
        files = [
            (part.filename, part.file)
            for part in form.getlist("files")
            if isinstance(part, UploadFile) and part.filename
        ]
        if not files:
            raise HTTPException(400, "Choose at least one file.")
        return await run_in_threadpool(_verdict_page, visit, key, study, files, user.name)


@router.get("/rat")
def rat_page(visit: Visitor, key: str, animal: str) -> Response:
    visit.require("technician")
    study = visit.study(key)
    snapshot, rows = _rows(visit, key, study)
    rows = [row for row in rows if row.animal == animal]
    if not rows and animal not in snapshot.animals:
        raise HTTPException(404, "No rat has this ID.")
    return visit.page(
        "rat.html",
        key=key,
        study=study,
        animal=animal,
        animals=snapshot.animals,
        rows=sorted(rows, key=time_key),
        curves=scored_by_task(rows),
        several_tasks=len({row.task for row in rows} - {""}) > 1,
        curve_points=curve_points,
    )


@router.post("/decide")
def decide(
    visit: Visitor,
    key: str,
    session: Annotated[str, Form()],
    action: Annotated[Literal["rename", "exclude"], Form()],
    reason: Annotated[str, Form(max_length=500)] = "",
    animal: Annotated[str, Form()] = "",
    name: Annotated[str, Form(max_length=60, pattern="^[^:]*$")] = "",
) -> Response:
    user = visit.require("technician")
    study = visit.study(key)
    snapshot, rows = _rows(visit, key, study)
    at = next((at for at, row in enumerate(rows) if row.handle == session), None)
    if at is None:
        raise HTTPException(404, "That page was out of date. Open the rat's page again.")
    if not reason.strip() or (user == AT_THE_PC and not name.strip()):
        raise HTTPException(400, "A decision needs a reason, and the name of who made it.")
    if action == "rename" and animal not in snapshot.animals:
        raise HTTPException(400, "Choose the rat that really did this session.")
    who = f"{' '.join(name.split())} ({user.name})" if user == AT_THE_PC else user.name
    value = animal if action == "rename" else ""
    record_decision(study, action, snapshot.sessions["session_id"][at], reason, value, who)
    query = urlencode({"animal": value or rows[at].animal})
    return RedirectResponse(f"/studies/{quote(key)}/rat?{query}", 303)


def _rows(visit: Visit, key: str, study: Study) -> tuple[SessionsSnapshot, list[BlindSession]]:
    snapshot = visit.site.live_sessions[key].snapshot(study)
    technicians = {user.name for user in visit.site.accounts.users() if user.role == "technician"}
    return snapshot, blind_sessions(snapshot, technicians)


def _verdict_page(
    visit: Visit, key: str, study: Study, files: Sequence[tuple[str, IO[bytes]]], who: str
) -> Response:
    received = receive(study, files)
    snapshot = None
    rows: list[BlindSession] = []
    try:
        log_uploads(study, received, who)
        snapshot, rows = _rows(visit, key, study)
    except Exception as error:
        # The files are safe by now, and the technician has to be told so.
        log.warning("%s: %s", key, error, exc_info=not isinstance(error, USER_ERRORS))

    def shown(each: ReceivedFile) -> BlindVerdict:
        verdict = each.verdict
        if each.file is None:
            note = verdict.reason.blind if verdict.reason else ""
            return BlindVerdict(verdict.name, verdict.outcome, note, [])
        places, copies = _sessions_of(each.file, snapshot) if snapshot else ([], 0)
        note = "" if places else NOT_CHECKED
        if copies and verdict.outcome == "accepted":
            note = f"Sessions that are also in another file, and count once: {copies}."
        note = f"{note} {blind_unused_columns(verdict.unused_columns)}".strip()
        return BlindVerdict(verdict.name, verdict.outcome, note, [rows[at] for at in places])

    return visit.page("verdicts.html", key=key, study=study, files=list(map(shown, received)))


def _sessions_of(file: str, snapshot: SessionsSnapshot) -> tuple[list[int], int]:
    """The places of a file's sessions in the study's, and how many of them other files hold too."""
    every = snapshot.with_copies
    if every.empty:
        return [], 0
    is_own = every["file"] == file
    own = every.loc[is_own, "counted_record"]
    elsewhere = every.loc[~is_own & (every["status"] == "ok"), "counted_record"]
    places = snapshot.sessions.index[snapshot.sessions["record"].isin(own)]
    return list(places), int(own.isin(elsewhere).sum())
