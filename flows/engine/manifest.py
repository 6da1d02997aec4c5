"""The record of finished steps, and of file digests, in .state/."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from flows.errors import StudyError
from flows.study.files import sha256_of
from flows.study.folder import Study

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
        identity = _identify(path, self._root)
        if row := self._database.execute(query, identity).fetchone():
            return str(row[0])
        digest = sha256_of(path)
        self._database.execute("replace into digests values (?, ?, ?)", (*identity, digest))
        return digest


def known_file_digests(study: Study) -> Callable[[Path], str]:
    """`Manifest.file_digest` for a reader, who may not write and does not wait for a run."""
    known: dict[tuple[str, str], str] = {}
    address = f"{study.manifest.as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        rows = database.execute("select path, stamp, sha256 from digests")
        known = {(path, stamp): digest for path, stamp, digest in rows}

    def file_digest(path: Path) -> str:
        name, stamp = _identify(path, study.root)
        return known.get((name, stamp)) or _sha256_once(path, stamp)

    return file_digest


def file_stamp(path: Path) -> str:
    # The change time catches an edit that put the modification time back.
    stat = path.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _identify(path: Path, root: Path) -> tuple[str, str]:
    return str(path).removeprefix(f"{root}{os.sep}"), file_stamp(path)


@lru_cache(maxsize=100_000)
def _sha256_once(path: Path, stamp: str) -> str:
    return sha256_of(path)
