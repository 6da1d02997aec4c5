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
from typing import Any, Literal

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from flows.errors import StudyError

Role = Literal["technician", "statistician", "admin"]
# A login lasts a working day. A download token lasts until it is replaced.
Kind = Literal["login", "download"]
LOGIN_SECONDS = 12 * 3600
SHORTEST_PASSWORD = 10
FAILURE_WINDOW_SECONDS = 15 * 60
# One address gets few guesses at an account, and cannot lock everyone else out of it.
FAILURES_OF_PAIR, FAILURES_OF_ADDRESS, FAILURES_OF_NAME = 5, 30, 50

SCHEMA = (
    "create table if not exists users (name text primary key, role text, password text)",
    "create table if not exists tokens (digest text primary key, name text, kind text, made real)",
)
HASHER = PasswordHasher()
# Each hash takes 64 MB.
_hashing = threading.BoundedSemaphore(2)


@dataclass(frozen=True)
class User:
    name: str
    role: Role


class TooManyAttempts(StudyError):
    pass


class Accounts:
    def __init__(self, home: Path) -> None:
        self._path = home / "accounts.db"
        self._failures: list[tuple[float, str, str]] = []
        self._guard = threading.Lock()
        for statement in SCHEMA:
            self._query(statement)

    def users(self) -> list[User]:
        return [User(*row) for row in self._query("select name, role from users order by name")]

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
        self._query("replace into users values (?, ?, ?)", name, role, HASHER.hash(password))
        self._query("delete from tokens where name = ?", name)
        return password

    def remove_user(self, name: str) -> None:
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
            self._failures = [each for each in self._failures if each[1:] != (name, address)]
        return User(name, rows[0][0])

    def new_token(self, user: User, kind: Kind) -> str:
        if kind == "download":
            self._query("delete from tokens where name = ? and kind = ?", user.name, kind)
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

    def _count_attempt(self, name: str, address: str) -> None:
        with self._guard:
            now = time.monotonic()
            self._failures = [f for f in self._failures if now - f[0] < FAILURE_WINDOW_SECONDS]
            addresses = [at for _, of, at in self._failures if of == name]
            if (
                addresses.count(address) >= FAILURES_OF_PAIR
                or len(addresses) >= FAILURES_OF_NAME
                or sum(at == address for _, _, at in self._failures) >= FAILURES_OF_ADDRESS
            ):
                minutes = FAILURE_WINDOW_SECONDS // 60
                raise TooManyAttempts(f"Too many failed attempts. Try again in {minutes} minutes.")
            self._failures.append((now, name, address))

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
