"""The technicians' pages: upload, the grid, each rat's sessions, and mending a slip.

Every form is answered by a redirect, so that Reload and Back never send it again.
"""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Form, HTTPException, Query
from fastapi.responses import RedirectResponse, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from behaviour.sessions.decisions import THIS_VERSION, has_other_versions, sources_of
from flows.errors import USER_ERRORS
from flows.study.decisions import Action, record_decision
from flows.study.folder import Study
from flows.study.intake import add_uploads, inbox_refusals
from flows.study.zips import MOST_FILES
from flows.web import blind
from flows.web.blind import BlindSession
from flows.web.grid import curve_points, make_grid, scored_by_task
from flows.web.live_sessions import SessionsSnapshot
from flows.web.site import Visit, Visitor

NO_SESSIONS = (
    "The sessions cannot be shown, because something in the study's own files needs mending. "
    "Tell the scientist. You can still upload."
)
OUT_OF_DATE = "That page was out of date, so nothing was recorded. Reload it and look again."

Reason = Annotated[str, Form(max_length=500)]
Text = Annotated[str, Form()]

router = APIRouter(prefix="/studies/{key}")
log = logging.getLogger("rodent-pheno")


@router.get("/")
def grid_page(visit: Visitor, key: str, back: Annotated[int, Query(ge=0)] = 0) -> Response:
    if visit.user and visit.user.role == "statistician":
        return RedirectResponse(_address(key, "downloads"), 303)
    user = visit.require("technician")
    study = visit.study(key)
    snapshot, rows = _rows_if_possible(visit, key, study)
    refusals = [
        (f"{datetime.fromtimestamp(when):%Y-%m-%d at %H:%M}", note)
        for when, note in inbox_refusals(study)
    ]
    values: dict[str, Any] = {"error": NO_SESSIONS, "grid": None, "withdrawals": []}
    if snapshot:
        values = {
            "grid": make_grid(snapshot.animals, list(rows.values()), snapshot.absences, back),
            "offers": blind.blind_offers(snapshot, rows),
            "withdrawals": blind.own_withdrawals(snapshot, user.name),
        }
    return visit.page(
        "grid.html",
        key=key,
        study=study,
        back=back,
        refusals=refusals,
        waiting=[row for row in rows.values() if row.status in blind.TO_SETTLE],
        curve_points=curve_points,
        **values,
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
        received = await run_in_threadpool(add_uploads, study, files, user.name)
    return visit.show_once(_address(key, "verdicts"), received=received)


@router.get("/verdicts")
def verdicts_page(visit: Visitor, key: str) -> Response:
    visit.require("technician")
    study, received = visit.study(key), visit.shown().get("received", [])
    snapshot, rows = _rows_if_possible(visit, key, study)
    kept = {verdict.file for _, verdicts in received for verdict in verdicts}
    return visit.page(
        "verdicts.html",
        key=key,
        study=study,
        files=[blind.blind_verdict(name, own, snapshot, rows) for name, own in received],
        offers=blind.blind_offers(snapshot, rows, kept) if snapshot else [],
    )


@router.get("/rat")
def rat_page(visit: Visitor, key: str, animal: str = "") -> Response:
    visit.require("technician")
    snapshot, every = _rows(visit, key, visit.study(key))
    rows = [row for row in every.values() if row.animal == animal]
    if not rows and animal not in snapshot.animals:
        # Back leads here once an unknown ID has been corrected.
        return RedirectResponse(_address(key), 303)
    return visit.page(
        "rat.html",
        key=key,
        animal=animal,
        animals=snapshot.animals,
        rows=rows,
        curves=scored_by_task(rows),
        several_tasks=len({row.task for row in rows} - {""}) > 1,
        curve_points=curve_points,
    )


@router.get("/ask")
def question_page(visit: Visitor, key: str) -> Response:
    visit.require("technician")
    if "question" not in (values := visit.shown()):
        return RedirectResponse(_address(key), 303)
    return visit.page("ask.html", key=key, **values)


@router.post("/decide")
def decide(
    visit: Visitor,
    key: str,
    session: Text,
    state: Text,
    action: Annotated[Literal["rename", "exclude", "confirm", "undo"], Form()],
    reason: Reason = "",
    animal: Text = "",
    undone: Text = "",
    sure: Text = "",
) -> Response:
    user, study = visit.require("technician"), visit.study(key)
    with visit.site.live_sessions[key].deciding:
        snapshot, rows = _rows(visit, key, study)
        record = next((record for record, row in rows.items() if row.handle == session), None)
        if record is None:
            raise HTTPException(409, OUT_OF_DATE)
        row = rows[record]
        back = _address(key, "rat?" + urlencode({"animal": row.animal}))
        if _is_done(row, action, animal, undone):
            return RedirectResponse(back, 303)
        if row.state != state or (action == "confirm" and not row.can_be_right):
            raise HTTPException(409, OUT_OF_DATE)
        if action in ("rename", "exclude") and not reason.strip():
            raise HTTPException(400, "Say what happened.")
        if action == "rename" and animal not in snapshot.animals:
            raise HTTPException(400, "Choose the rat that really did this session.")
        if action == "exclude" and not sure:
            box = f" in box {row.box}" if row.box else ""
            return visit.show_once(
                _address(key, "ask"),
                question=f"Exclude this session of {row.animal or 'an unknown rat'}?",
                detail=f"{row.day} {row.time}{box}, {row.trials} trials. It will be left out of "
                f"the analysis. Your reason: {reason}",
                action=_address(key, "decide"),
                fields={"session": session, "state": state, "reason": reason}
                | {"action": action, "sure": "yes"},
                button="Yes, exclude it",
                back=back,
            )
        value = {"rename": animal, "undo": undone}.get(action, "")
        _record(study, snapshot, record, action, reason, value, user.name)
        now = _rows(visit, key, study)[1].get(record, row)
    return RedirectResponse(_address(key, "rat?" + urlencode({"animal": now.animal})), 303)


@router.post("/files")
def decide_on_files(
    visit: Visitor,
    key: str,
    files: Text,
    action: Annotated[Literal["withdraw", "undo"], Form()],
    reason: Reason = "",
    sure: Text = "",
    offered: Text = "",
) -> Response:
    user, study = visit.require("technician"), visit.study(key)
    with visit.site.live_sessions[key].deciding:
        snapshot, _ = _rows(visit, key, study)
        handles, withdrawn = set(files.split()), snapshot.decisions.withdrawn
        named = [file for file in snapshot.files["file"] if blind.handle_of(file) in handles]
        if not named:
            raise HTTPException(409, OUT_OF_DATE)
        if action == "undo":
            for file in named:
                if file in withdrawn and withdrawn[file].who == user.name:
                    record_decision(study, "undo", file, "Taken back", "withdraw", user.name)
        elif left := [file for file in named if file not in withdrawn]:
            # An old page can offer to replace a file by one that has since been withdrawn.
            if offered and not set(left) <= {old for _, old, _ in snapshot.replacements}:
                raise HTTPException(409, OUT_OF_DATE)
            if not sure:
                return visit.show_once(
                    _address(key, "ask"),
                    question="Take this file out of the analysis?",
                    detail=f"{reason}. {_what_goes(left, snapshot)} You can undo this.",
                    action=_address(key, "files"),
                    fields={
                        "files": files,
                        "reason": reason,
                        "action": action,
                        "sure": "yes",
                        "offered": offered,
                    },
                    button="Yes, withdraw it",
                    back=_address(key),
                )
            for file in left:
                record_decision(study, "withdraw", file, reason, who=user.name)
    return RedirectResponse(_address(key), 303)


def _address(key: str, page: str = "") -> str:
    return f"/studies/{quote(key)}/{page}"


def _rows(visit: Visit, key: str, study: Study) -> tuple[SessionsSnapshot, dict[int, BlindSession]]:
    snapshot = visit.site.live_sessions[key].snapshot(study)
    viewer = visit.user.name if visit.user else ""
    technicians = visit.site.accounts.blind_names()
    return snapshot, blind.blind_sessions(snapshot, technicians, viewer)


def _rows_if_possible(
    visit: Visit, key: str, study: Study
) -> tuple[SessionsSnapshot | None, dict[int, BlindSession]]:
    """No fault in the study's tables may keep a day's files from being handed in."""
    try:
        return _rows(visit, key, study)
    except Exception as error:
        log.warning("%s: %s", key, error, exc_info=not isinstance(error, USER_ERRORS))
        return None, {}


def _is_done(row: BlindSession, action: str, animal: str, undone: str) -> bool:
    """Whether a form asks for what is already so, as the second tap of two does."""
    return {
        "rename": row.is_known and row.animal == animal,
        "exclude": "exclude" in row.own_decisions,
        "confirm": not row.can_be_right and row.status not in ("excluded", "conflict"),
        "undo": undone not in row.own_decisions,
    }[action]


def _record(
    study: Study,
    snapshot: SessionsSnapshot,
    record: int,
    action: Action,
    reason: str,
    value: str,
    who: str,
) -> None:
    sessions = snapshot.sessions
    own, sources = sessions.loc[record], sources_of(sessions)
    if action == "undo":
        now = blind.standing_of(own["decisions"])
        for made in (now.renamed, now.confirmed, now.excluded):
            if made and made.action == value:
                record_decision(study, action, made.target, "Taken back", value, who, made.source)
    elif action == "confirm" and own["reason_code"] == "versions_differ":
        for at, other in blind.versions_of(sessions, record)["session_id"].items():
            why = "Another version is the right one."
            record_decision(study, "exclude", other, why, THIS_VERSION, who, sources[at])
    elif action == "confirm":
        why = "It is this animal's session."
        record_decision(study, action, own["session_id"], why, "", who, sources[record])
    else:
        if action == "exclude" and has_other_versions(sessions, own["session_id"]):
            value = THIS_VERSION
        record_decision(study, action, own["session_id"], reason, value, who, sources[record])


def _what_goes(files: Sequence[str], snapshot: SessionsSnapshot) -> str:
    every = snapshot.with_copies
    count = int(every["file"].isin(files).sum()) if len(every) else 0
    return f"Sessions in it: {count}. They will count only if another file has them."
