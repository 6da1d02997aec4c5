"""A fingerprint of the code behind a function, so that a changed method is noticed."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

OUR_PACKAGES = ("flows", "behaviour", "rodent_mri", "atlases")
DISTRIBUTION_OF = {"ants": "antspyx", "skimage": "scikit-image", "sklearn": "scikit-learn"}
INSTALL_ROOT = Path(__file__).parents[2]

# These carry work and settings about without touching a number. Through the study's settings
# they import a little of everything, so following them would tie scans to the model code.
PLUMBING = ("flows.study", "flows.report", "flows.engine", "flows.errors")


@cache
def method_digest(module: str) -> str:
    """Covers the source of `module`, all that it imports of ours, and the libraries' versions."""
    parts: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in parts:
            parts[name], imports = _examine(name, _source_of(name, is_start=name == module))
            waiting.extend(imports)
    found = sorted(item for item in parts.items() if item[1])
    return hashlib.sha256(repr(found).encode()).hexdigest()


def _source_of(module: str, *, is_start: bool) -> Path | None:
    if is_start:
        return Path(sys.modules[module].__file__ or "")
    if module.startswith(PLUMBING) or module.split(".")[0] not in OUR_PACKAGES:
        return None
    stem = INSTALL_ROOT.joinpath(*module.split("."))
    candidates = (stem.with_suffix(".py"), stem / "__init__.py")
    return next((path for path in candidates if path.is_file()), None)


@cache
def _examine(module: str, source: Path | None) -> tuple[str, tuple[str, ...]]:
    """What identifies a module (nothing, if it does not matter), and what it imports."""
    if source is not None and source.suffix == ".py":
        text = source.read_text(encoding="utf-8")
        return hashlib.sha256(text.encode()).hexdigest(), tuple(_imports(ast.parse(text).body))
    library = module.split(".")[0]
    if library not in (*OUR_PACKAGES, *sys.stdlib_module_names):
        return _library_version(library), ()
    return "", ()


@cache
def _library_version(library: str) -> str:
    with suppress(PackageNotFoundError):
        return version(DISTRIBUTION_OF.get(library, library))
    return ""


def _imports(statements: list[ast.stmt]) -> Iterator[str]:
    """Every module that may be imported, inside functions too."""
    for statement in statements:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            yield statement.module
            yield from (f"{statement.module}.{alias.name}" for alias in statement.names)
        for block in ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _imports(getattr(statement, block, []))
