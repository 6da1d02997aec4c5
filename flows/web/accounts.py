"""Who may log in. No password, login cookie or download token is stored as it is."""

import hashlib
import re
import secrets
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from flows.errors import StudyError
from flows.web.config import renew_prefect_login

Role = Literal["technician", "statistician", "admin"]
# A login lasts a working day. A download token lasts until its owner ends it.
Kind = Literal["login", "download"]
LOGIN_SECONDS = 12 * 3600
SHORTEST_PASSWORD = 10
FAILURE_WINDOW_SECONDS = 15 * 60
# One address gets few guesses at an account, and cannot lock everyone else out of it.
FAILURES_OF_PAIR, FAILURES_OF_ADDRESS, FAILURES_OF_NAME = 5, 30, 50

SCHEMA = (
    "create table if not exists users (name text primary key, role text, password text)",
    "create table if not exists tokens (digest text primary key, name text, kind text, made real)",
    "create table if not exists unblinded (name text primary key)",
)
HASHER = PasswordHasher()
# Each hash takes 64 MB.
_hashing = threading.BoundedSemaphore(2)


@dataclass(frozen=True)
class User:
    name: str
    role: Role


class _Attempt(NamedTuple):
    when: float
    name: str
    address: str
    password_hash: str | None
    """The account's at the time, so that a reset in any process lifts the lockout."""


class TooManyAttempts(StudyError):
    pass


class Accounts:
    def __init__(self, home: Path) -> None:
        self._home, self._path = home, home / "accounts.db"
        self._failures: list[_Attempt] = []
        self._guard = threading.Lock()
        for statement in SCHEMA:
            self._query(statement)

    def users(self) -> list[User]:
        return [User(*row) for row in self._query("select name, role from users order by name")]

    def blind_names(self) -> set[str]:
        """The technicians who never had another role, so that what they wrote names no group."""
        query = "select name from users where role = 'technician' except select name from unblinded"
        return {name for (name,) in self._query(query)}

    def find(self, name: str) -> User | None:
        return next((user for user in self.users() if user.name == _plain(name)), None)

    def set_user(self, name: str, role: Role, password: str | None = None) -> str:
        """Make or reset an account, and end its logins and tokens. Returns the password."""
        name = _plain(name)
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
            raise StudyError("A user name has letters, digits and . @ - _ only, and no spaces.")
        if password is not None and len(password) < SHORTEST_PASSWORD:
            raise StudyError(f"A password needs at least {SHORTEST_PASSWORD} characters.")
        password = password or secrets.token_urlsafe(12)
        self._leave_role(name, role)
        self._query("replace into users values (?, ?, ?)", name, role, HASHER.hash(password))
        self._query("delete from tokens where name = ?", name)
        return password

    def set_role(self, name: str, role: Role) -> None:
        self._leave_role(name, role)
        self._query("update users set role = ? where name = ?", role, _plain(name))

    def remove_user(self, name: str) -> None:
        self._leave_role(name, None)
        self._query("delete from users where name = ?", _plain(name))
        self._query("delete from tokens where name = ?", _plain(name))

    def check_password(self, name: str, password: str, address: str) -> User | None:
        name = _plain(name)[:100]
        # Counted before it is checked, so that guesses sent together are limited too.
        self._count_attempt(name, address)
        rows = self._query("select role, password from users where name = ?", name)
        try:
            with _hashing:
                # An unknown name takes as long as a wrong password.
                HASHER.verify(rows[0][1] if rows else _nobodys_hash(), password)
        except VerificationError:
            return None
        with self._guard:
            self._failures = [each for each in self._failures if each[1:3] != (name, address)]
        return User(name, rows[0][0])

    def new_token(self, user: User, kind: Kind) -> str:
        token, now = secrets.token_urlsafe(24), time.time()
        self._query("delete from tokens where kind = 'login' and made < ?", now - LOGIN_SECONDS)
        self._query("insert into tokens values (?, ?, ?, ?)", _digest(token), user.name, kind, now)
        return token

    def holder_of(self, token: str, kind: Kind) -> User | None:
        oldest = time.time() - LOGIN_SECONDS if kind == "login" else 0
        query = (
            "select name, role from users join tokens using (name) "
            "where digest = ? and kind = ? and made > ?"
        )
        return next((User(*row) for row in self._query(query, _digest(token), kind, oldest)), None)

    def end_token(self, token: str) -> None:
        self._query("delete from tokens where digest = ?", _digest(token))

    def download_tokens(self, user: User) -> int:
        query = "select count(*) from tokens where name = ? and kind = 'download'"
        return int(self._query(query, user.name)[0][0])

    def end_download_tokens(self, user: User) -> None:
        self._query("delete from tokens where name = ? and kind = 'download'", user.name)

    def _leave_role(self, name: str, new_role: Role | None) -> None:
        """Allow for what a user has seen: the groups and, for an admin, Prefect's password."""
        if (user := self.find(name)) is None or user.role == "technician":
            return
        self._query("replace into unblinded values (?)", user.name)
        if user.role == "admin" and new_role != "admin":
            renew_prefect_login(self._home)

    def _count_attempt(self, name: str, address: str) -> None:
        with self._guard:
            now = time.monotonic()
            hashes = dict(self._query("select name, password from users"))
            self._failures = [
                each
                for each in self._failures
                if now - each.when < FAILURE_WINDOW_SECONDS
                and each.password_hash == hashes.get(each.name)
            ]
            addresses = [each.address for each in self._failures if each.name == name]
            if (
                addresses.count(address) >= FAILURES_OF_PAIR
                or len(addresses) >= FAILURES_OF_NAME
                or sum(each.address == address for each in self._failures) >= FAILURES_OF_ADDRESS
            ):
                minutes = FAILURE_WINDOW_SECONDS // 60
                raise TooManyAttempts(
                    f"Too many failed attempts. "
                    f"Try again in {minutes} minutes, or ask an admin for a new password."
                )
            self._failures.append(_Attempt(now, name, address, hashes.get(name)))

    def _query(self, statement: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
            return database.execute(statement, values).fetchall()


def _plain(name: str) -> str:
    """A phone's keyboard adds a capital and a space."""
    return name.strip().casefold()


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@cache
def _nobodys_hash() -> str:
    return HASHER.hash(secrets.token_urlsafe())
