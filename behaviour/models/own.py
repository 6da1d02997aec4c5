"""Runs a user's model file, and records the other files that it imports or reads as it does.

The file is run under this module's name, because numba imports a rule's module to load the
compiled rule from its cache.
"""

import ast
import hashlib
import importlib
import os
import runpy
import site
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from behaviour.errors import InputError
from behaviour.models.model import Model

_OUR_PACKAGES = ("behaviour", "flows", "rodent_mri", "atlases")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev")
# Made from a source file, which is what counts.
_CACHE_SUFFIXES = (".pyc", ".nbi", ".nbc")


@dataclass(frozen=True)
class LoadedFile:
    models: dict[str, Model]  # by the names of their variables
    also_read: tuple[Path, ...]
    modules: tuple[str, ...]  # the user's own that it imported
    digest: str  # of the file and of `also_read`


@dataclass
class _Opened:
    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)


_loaded: dict[Path, LoadedFile] = {}
_recording: dict[int, _Opened] = {}  # by thread
# Loading changes `sys.path` and `sys.modules`, which all threads share.
_lock = threading.RLock()


def load_file(path: Path) -> LoadedFile:
    """The models that a file defines. It is run again only if it, or a file that it read, changed.

    What is compiled and prepared for a model is cached by the model's identity, so an unchanged
    file must give the same objects, and a changed one new ones.
    """
    path = path.absolute()
    with _lock:
        known = _loaded.get(path)
        if known is None or known.digest != _digest([path, *known.also_read]):
            _loaded[path] = _run(path)
        return _loaded[path]


def _run(path: Path) -> LoadedFile:
    for name in [name for each in _loaded.values() for name in each.modules]:
        sys.modules.pop(name, None)
    _forget_imports_of(path)
    before = set(sys.modules)
    try:
        with _importing_from(path.parent), _record_opened() as opened:
            defined = runpy.run_path(str(path), run_name=__name__)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path.name} could not be run: {type(error).__name__}: {error}") from None
    imported = {name: file for name in set(sys.modules) - before if (file := _users_file(name))}
    read = {file for file in opened.read - opened.written if _is_users(file) and not file.is_dir()}
    also_read = tuple(sorted({*read, *imported.values()} - {path}))
    models = {name: each for name, each in defined.items() if isinstance(each, Model)}
    digest = _digest([path, *also_read])
    if also_read:
        models = {name: _with_digest(model, digest) for name, model in models.items()}
    return LoadedFile(models, also_read, tuple(imported), digest)


def _with_digest(model: Model, digest: str) -> Model:
    """numba compiles a rule's constants into it, wherever they were read from."""
    functions = (model.rule.learn, model.rule.start, model.rule.look)
    if not any(_is_users(Path(each.__code__.co_filename).absolute()) for each in functions):
        return model
    return replace(model, rule=replace(model.rule, files_digest=digest))


def _forget_imports_of(source: Path) -> None:
    """A module that a notebook has already imported would be neither read again nor recorded."""
    names = []
    with suppress(OSError, SyntaxError, ValueError):  # running the file will report it
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    packages = {name.partition(".")[0] for name in names} - {"__main__"}
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        if file := _users_file(name):
            del sys.modules[name]
            _forget_imports_of(file)


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """No bytecode is written, since Python misses an edit made within a second of the last."""
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = writes_none
        with suppress(ValueError):
            sys.path.remove(str(folder))


@contextmanager
def _record_opened() -> Iterator[_Opened]:
    _install_hook()
    thread, opened = threading.get_ident(), _Opened()
    outer, _recording[thread] = _recording.get(thread), opened
    try:
        yield opened
    finally:
        del _recording[thread]
        if outer:  # one model file loaded another
            outer.read |= opened.read
            _recording[thread] = outer


@cache
def _install_hook() -> None:
    """An audit hook cannot be removed, so there is one, which is idle between loads."""
    sys.addaudithook(_note_open)


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (opened := _recording.get(threading.get_ident())):
        file, _, flags = arguments
        if not isinstance(file, int):
            is_written = flags & (os.O_WRONLY | os.O_RDWR)
            (opened.written if is_written else opened.read).add(Path(os.fsdecode(file)).absolute())


def _users_file(module: str) -> Path | None:
    name = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    file = Path(name).absolute() if isinstance(name, str) else None
    return file if file and _is_users(file) else None


def _is_users(file: Path) -> bool:
    return file.suffix not in _CACHE_SUFFIXES and not str(file).startswith(_installed_folders())


@cache
def _installed_folders() -> tuple[str, ...]:
    ours = [Path(__file__).parents[2] / name for name in _OUR_PACKAGES]
    libraries = [Path(os.__file__).parent, *site.getsitepackages(), site.getusersitepackages()]
    return tuple(f"{folder}{os.sep}" for folder in (*ours, *libraries, *_SYSTEM_FOLDERS))


def _digest(files: Iterable[Path]) -> str:
    """A file that is absent counts too, since it may be one that the model reads if it can."""
    contents = (b"+" + file.read_bytes() if file.is_file() else b"-" for file in files)
    return hashlib.sha256(b"".join(hashlib.sha256(each).digest() for each in contents)).hexdigest()
