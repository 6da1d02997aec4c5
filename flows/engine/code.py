"""Digests of our own code, so that a step is redone when the code that computes it changes.

A function depends on the definitions that it names: functions, classes and constants, in its own
module or imported from another of ours. Those are followed in turn, by reading the source. Other
libraries count by their versions. Comments, docstrings and layout do not count.
"""

import ast
import hashlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path

from behaviour.readers.folders import visible_files

OUR_PACKAGES = ("flows", "behaviour", "rodent_mri", "atlases")
DISTRIBUTION_OF = {"ants": "antspyx", "skimage": "scikit-image", "sklearn": "scikit-learn"}
INSTALL_ROOT = Path(__file__).parents[2]
# These carry work and settings about without touching a number. The settings check the names of
# every model and task, so following them would tie scans to the model code.
NOT_FOLLOWED = ("flows.study.settings", "flows.engine", "flows.errors")

# A module, then the names that lead into it: ("behaviour.models", "trial", "SIDES").
Reference = tuple[str, ...]


@dataclass
class _Module:
    """The statements at the top level of a source file."""

    name: str
    path: Path
    definitions: dict[str, list[ast.stmt]] = field(default_factory=lambda: defaultdict(list))
    imports: dict[str, list[Reference]] = field(default_factory=lambda: defaultdict(list))
    others: list[ast.stmt] = field(default_factory=list)
    """Those that define no name. They may change anything, so every definition depends on them."""


@cache
def code_digest(module: str, qualified_name: str) -> str:
    """A digest of the function or class of this name, and of all that it depends on."""
    library = module.partition(".")[0]
    if library in sys.stdlib_module_names or (library not in OUR_PACKAGES and _version(library)):
        return _version(library)
    if module.startswith(NOT_FOLLOWED):  # Its own methods count, but not what they call.
        return _examine((module, qualified_name.partition(".")[0]), is_start=True)[0]
    name = qualified_name.partition(".")[0]
    start: Reference = (module, name) if name.isidentifier() else (module,)
    found: dict[Reference, str] = {}
    waiting = [start]
    while waiting:
        if (reference := waiting.pop()) not in found:
            found[reference], named = _examine(reference, is_start=reference[0] == module)
            waiting += named
    return _digest(sorted({text for text in found.values() if text}))


@cache
def program_digest() -> str:
    """A digest of all our code and of the versions of our libraries, as this process found them."""
    files = [file for package in OUR_PACKAGES for file in _files_below(INSTALL_ROOT / package)]
    needed = [line for line in requires("rodent-pheno") or () if not line.endswith("== 'dev'")]
    libraries = [re.split(r"[^\w.-]", line)[0] for line in needed]
    return _digest([sys.version, *map(_version, libraries), *map(Path.read_bytes, files)])


@cache
def _examine(reference: Reference, *, is_start: bool) -> tuple[str, list[Reference]]:
    """What identifies the thing that `reference` names, and the references that it makes."""
    module_name, *names = reference
    library = module_name.partition(".")[0]
    if not is_start and library not in OUR_PACKAGES:
        return "" if library in sys.stdlib_module_names else f"{library} {_version(library)}", []
    if not is_start and module_name.startswith(NOT_FOLLOWED):
        return "", []
    module = _read_module(module_name)
    if module is None:
        return "", []
    if not names:
        return "", [(module_name, name) for name in (*module.definitions, *module.imports)]
    name, *rest = names
    if name not in module.definitions and name not in module.imports:
        return "", [(f"{module_name}.{name}", *rest)]
    texts, named = [], [(*origin, *rest) for origin in module.imports.get(name, ())]
    for statement in (*module.definitions.get(name, ()), *module.others):
        text, references = _examine_statement(module_name, statement)
        texts.append(text)
        named += references
    return _digest([module_name, name, *texts]) if texts else "", named


@cache
def _examine_statement(module_name: str, statement: ast.stmt) -> tuple[str, list[Reference]]:
    module = _read_module(module_name)
    assert module is not None
    chains: set[Reference] = set()
    inner_imports = defaultdict(list)
    waiting: list[ast.AST] = [statement]
    while waiting:
        node = waiting.pop()
        if isinstance(node, (ast.Name, ast.Attribute)) and (chain := _dotted_name(node)):
            chains.add(chain)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            for name, origin in _imported_names(module_name, node):
                inner_imports[name].append(origin)
        else:
            if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                node.body = [each for each in node.body if not _is_docstring(each)]
            waiting += ast.iter_child_nodes(node)
    named = []
    for name, *rest in chains:
        named += [(*origin, *rest) for origin in inner_imports.get(name, ())]
        if name in module.definitions or name in module.imports:
            named.append((module_name, name, *rest))
    parts: list[str | bytes] = [ast.dump(statement)]
    if ("__file__",) in chains:  # It may read the files that are shipped beside it.
        beside = _files_below(module.path.parent)
        parts += [file.read_bytes() for file in beside if file.suffix not in (".py", ".pyi")]
    return _digest(parts), named


@cache
def _read_module(name: str) -> _Module | None:
    stem = INSTALL_ROOT.joinpath(*name.split("."))
    # A package that exports its names lazily lists them in its stub.
    candidates = [stem.with_suffix(".py"), stem / "__init__.pyi", stem / "__init__.py"]
    if loaded_from := getattr(sys.modules.get(name), "__file__", None):
        candidates.append(Path(loaded_from))
    path = next((path for path in candidates if path.is_file()), None)
    if path is None:
        return None
    module = _Module(name, path)
    _sort_statements(ast.parse(path.read_bytes()).body, module)
    return module


def _sort_statements(statements: list[ast.stmt], module: _Module) -> None:
    for statement in statements:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            for name, origin in _imported_names(module.name, statement):
                module.imports[name].append(origin)
        elif isinstance(statement, ast.If) and _dotted_name(statement.test) == ("TYPE_CHECKING",):
            _sort_statements(statement.body, module)
        elif names := _defined_names(statement):
            for name in names:
                module.definitions[name].append(statement)
        elif not _is_docstring(statement):
            module.others.append(statement)
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    module.definitions.setdefault(node.id, [])


def _defined_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        # `@overload(f)` and `@f.register` add to what `f` does.
        decorators = [node for each in statement.decorator_list for node in ast.walk(each)]
        extended = [n.value for n in decorators if isinstance(n, ast.Attribute)]
        extended += [each for n in decorators if isinstance(n, ast.Call) for each in n.args]
        return [statement.name, *(each.id for each in extended if isinstance(each, ast.Name))]
    if isinstance(statement, (ast.Assign, ast.AnnAssign)):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        nodes = [node for target in targets for node in ast.walk(target)]
        return [node.id for node in nodes if isinstance(node, ast.Name)]
    return []


def _imported_names(
    module: str, statement: ast.Import | ast.ImportFrom
) -> Iterator[tuple[str, Reference]]:
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            # Only the stub of a package imports relatively, and from that package.
            origin = f"{module}.{statement.module}" if statement.level else statement.module or ""
            yield alias.asname or alias.name, (origin, alias.name)
        elif alias.asname:
            yield alias.asname, (alias.name,)
        else:
            package = alias.name.partition(".")[0]
            yield package, (package,)


def _dotted_name(node: ast.AST) -> Reference:
    """The parts of `a.b.c`, or nothing if the expression does not start with a name."""
    if isinstance(node, ast.Attribute) and (start := _dotted_name(node.value)):
        return (*start, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _files_below(folder: Path) -> list[Path]:
    return [file for file in visible_files(folder) if file.parent.name != "__pycache__"]


@cache
def _version(library: str) -> str:
    try:
        return version(DISTRIBUTION_OF.get(library, library))
    except PackageNotFoundError:
        return ""


def _digest(parts: Iterable[str | bytes]) -> str:
    encoded = (part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()
