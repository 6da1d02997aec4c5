"""The record of finished steps, and of file digests, in .state/."""

import json
import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from flows.errors import StudyError
from flows.study.files import sha256_of

SCHEMA = """
create table if not exists steps (name text primary key, key text, value blob, files text);
create table if not exists digests (path text primary key, stamp text, sha256 text);
"""


class Record(NamedTuple):
    key: str
    pickled_value: bytes
    digests: dict[str, str]
    """The SHA-256 of each file written, by its path below the step's folder."""


class Manifest:
    """Holds only relative paths, so that it is still right after the study is moved."""

    def __init__(self, path: Path, root: Path) -> None:
        self._root = root
        self._database = sqlite3.connect(path, check_same_thread=False)
        try:
            self._database.executescript(SCHEMA)
        except sqlite3.DatabaseError as error:
            raise StudyError(
                f"{path} cannot be read ({error}). Delete it: the next run rebuilds it."
            ) from None

    def close(self) -> None:
        self._database.commit()
        self._database.close()

    def records_of(self, names: Iterable[str]) -> dict[str, Record]:
        """Those of the named steps that have ever finished."""
        query = "select * from steps where name in (select value from json_each(?))"
        rows = self._database.execute(query, (json.dumps(list(names)),))
        return {
            name: Record(key, value, {} if files == "{}" else json.loads(files))
            for name, key, value, files in rows
        }

    def save(self, records: Iterable[tuple[str, Record]]) -> None:
        rows = [(name, r.key, r.pickled_value, json.dumps(r.digests)) for name, r in records]
        with self._database:
            self._database.executemany("replace into steps values (?, ?, ?, ?)", rows)

    def file_digest(self, path: Path) -> str:
        """The file's SHA-256, read again only if the file was touched."""
        query = "select sha256 from digests where path = ? and stamp = ?"
        identity = self._identify(path)
        if row := self._database.execute(query, identity).fetchone():
            return str(row[0])
        digest = sha256_of(path)
        self._database.execute("replace into digests values (?, ?, ?)", (*identity, digest))
        return digest

    def _identify(self, path: Path) -> tuple[str, str]:
        # The change time catches an edit that put the modification time back.
        stat = path.stat()
        stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        return str(path).removeprefix(f"{self._root}{os.sep}"), stamp
