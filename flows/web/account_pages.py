"""Logging in and out, and the admin's page of accounts."""

import re
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Form, HTTPException
from fastapi.responses import RedirectResponse, Response

from flows.errors import StudyError
from flows.web.accounts import Role, TooManyAttempts, User
from flows.web.config import renew_prefect_login
from flows.web.site import Visit, Visitor

Text = Annotated[str, Form()]
WRONG = "The name or the password is wrong."
AdminAction = Literal["add", "reset", "remove", "role", "renew"]
# The question, what would follow, and the button, for each change that is asked about first.
QUESTIONS = {
    "reset": (
        "Give {name} a new password?",
        "Their password, logins and download tokens will stop working.",
        "New password",
    ),
    "remove": (
        "Remove {name}?",
        "They will no longer be able to log in or to download. Their past decisions stay.",
        "Remove",
    ),
    "role": (
        "Change the role of {name} to {role}?",
        "Statisticians and admins can see the animals' groups.",
        "Change",
    ),
    "renew": (
        "Change Prefect's password?",
        "Prefect will start again. A run in progress is interrupted, and keeps its finished steps.",
        "Change",
    ),
}
PREFECT_CHANGED = "Prefect has a new password, and is starting again."
PREFECT_NOT_OURS = "Prefect's password is set outside this service. Change it there."

router = APIRouter()


@router.get("/login")
def login_page(visit: Visitor) -> Response:
    return visit.page("login.html", then="/")


@router.post("/login")
def log_in(visit: Visitor, name: Text = "", password: Text = "", then: Text = "/") -> Response:
    try:
        user = _checked(visit, name, password)
    except HTTPException as refusal:
        return visit.page("login.html", refusal.status_code, then=then, error=refusal.detail)
    # Only ever on to a page of this site.
    return _logged_in(visit, user, then if re.fullmatch(r"/(\w[\w/.%=&?+-]*)?", then) else "/")


@router.post("/logout")
def log_out(visit: Visitor) -> Response:
    visit.site.accounts.end_token(visit.request.cookies.get(visit.site.cookie, ""))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(visit.site.cookie)
    return response


@router.get("/password")
def password_page(visit: Visitor) -> Response:
    _own_account(visit)
    return visit.page("password.html")


@router.post("/password")
def change_password(visit: Visitor, old: Text = "", new: Text = "") -> Response:
    user = _own_account(visit)
    try:
        _checked(visit, user.name, old)
        visit.site.accounts.set_user(user.name, user.role, new)
    except (HTTPException, StudyError) as refusal:
        return visit.page("password.html", 400, error=getattr(refusal, "detail", str(refusal)))
    return _logged_in(visit, user, "/")


@router.get("/admin")
def admin_page(visit: Visitor) -> Response:
    visit.require()
    config = visit.site.config
    answer: dict[str, Any] = {"made": None, "done": None, **visit.shown()}
    return visit.page(
        "admin.html",
        **answer,
        users=visit.site.accounts.users(),
        roles=get_args(Role),
        faults=config.faults(),
        prefect=config.prefect_address,
        prefect_login=None if config.prefect_api else config.prefect_login(),
        can_renew=config.makes_prefect_login,
    )


@router.post("/admin")
def change_account(
    visit: Visitor,
    name: Text = "",
    action: Annotated[AdminAction, Form()] = "add",
    role: Annotated[Role, Form()] = "technician",
    confirmed: Annotated[bool, Form()] = False,
) -> Response:
    admin, existing = visit.require(), visit.site.accounts.find(name)
    try:
        _check_target(action, name, existing, admin)
        if action in QUESTIONS and not confirmed:
            question = urlencode({"action": action, "name": name, "role": role})
            return RedirectResponse(f"/admin/confirm?{question}", 303)
        return visit.show_once("/admin", **_carry_out(visit, action, name, role, existing))
    except StudyError as error:
        return visit.show_once("/admin", error=str(error))


@router.get("/admin/confirm")
def confirm_page(visit: Visitor, action: AdminAction, role: Role, name: str = "") -> Response:
    visit.require()
    if action not in QUESTIONS:
        return RedirectResponse("/admin", 303)
    question, detail, button = (text.format(name=name, role=role) for text in QUESTIONS[action])
    return visit.page(
        "confirm.html",
        question=question,
        detail=detail,
        button=button,
        action="/admin",
        back="/admin",
        fields={"action": action, "name": name, "role": role, "confirmed": "yes"},
    )


def _check_target(action: AdminAction, name: str, existing: User | None, admin: User) -> None:
    """The page that sent the form may be older than another admin's changes."""
    if existing == admin:
        raise StudyError("Another admin has to change your own account.")
    if action == "add" and existing:
        raise StudyError(f"There is already an account {existing.name}.")
    if action not in ("add", "renew") and existing is None:
        raise StudyError(f"There is no longer an account {name}.")


def _carry_out(
    visit: Visit, action: AdminAction, name: str, role: Role, existing: User | None
) -> dict[str, Any]:
    """Make the change, and return what the Admin page says of it."""
    accounts, config = visit.site.accounts, visit.site.config
    if action in ("add", "reset"):
        return {"made": (name, accounts.set_user(name, existing.role if existing else role))}
    prefect = PREFECT_CHANGED if config.makes_prefect_login else PREFECT_NOT_OURS
    if existing is None or action == "renew":
        renew_prefect_login(config.home)
        return {"done": prefect}
    if action == "remove":
        accounts.remove_user(name)
        done = f"The account {existing.name} is removed."
    else:
        accounts.set_role(name, role)
        done = f"The role of {existing.name} is now {role}."
    was_admin = existing.role == "admin" and (action == "remove" or role != "admin")
    return {"done": f"{done} {prefect}" if was_admin else done}


def _own_account(visit: Visit) -> User:
    if visit.user is None:
        raise HTTPException(401, "Log in to see this.")
    return visit.user


def _checked(visit: Visit, name: str, password: str) -> User:
    address = visit.request.client.host if visit.request.client else ""
    try:
        user = visit.site.accounts.check_password(name, password, address)
    except TooManyAttempts as error:
        raise HTTPException(429, str(error)) from None
    if user is None:
        raise HTTPException(401, WRONG)
    return user


def _logged_in(visit: Visit, user: User, then: str) -> Response:
    response = RedirectResponse(then, 303)
    response.set_cookie(
        visit.site.cookie,
        visit.site.accounts.new_token(user, "login"),
        httponly=True,
        samesite="lax",
        secure=visit.site.config.web_address.startswith("https:"),
    )
    return response
