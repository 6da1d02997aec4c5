"""Logging in and out, and the admin's page of accounts."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException
from fastapi.responses import RedirectResponse, Response

from flows.errors import StudyError
from flows.web.accounts import Role, TooManyAttempts, User
from flows.web.site import AT_THE_PC, Visit, Visitor

Text = Annotated[str, Form()]
WRONG = "The name or the password is wrong."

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
    return _admin(visit)


@router.post("/admin")
def change_account(
    visit: Visitor, name: Text, action: Text = "add", role: Annotated[Role, Form()] = "technician"
) -> Response:
    admin, accounts = visit.require(), visit.site.accounts
    existing = accounts.find(name)
    if existing == admin:
        return _admin(visit, 400, error="Another admin has to change your own account.")
    if action == "add" and existing:
        return _admin(visit, 400, error=f"There is already an account {existing.name}.")
    if action == "remove":
        accounts.remove_user(name)
        return _admin(visit)
    try:
        password = accounts.set_user(name, existing.role if existing else role)
    except StudyError as error:
        return _admin(visit, 400, error=str(error))
    return _admin(visit, made=(name, password))


def _admin(
    visit: Visit, status: int = 200, error: str | None = None, made: tuple[str, str] | None = None
) -> Response:
    config = visit.site.config
    return visit.page(
        "admin.html",
        status,
        error=error,
        made=made,
        users=visit.site.accounts.users(),
        prefect=config.prefect_address,
        prefect_login=None if config.prefect_api else config.prefect_login(),
    )


def _own_account(visit: Visit) -> User:
    if visit.user is None or visit.user == AT_THE_PC:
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
