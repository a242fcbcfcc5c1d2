"""A digest of the code that a file runs, found without importing anything."""

import ast
import hashlib
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# The libraries whose versions can change a result: module, and the names it is installed under.
LIBRARIES = {name: [name] for name in ("matplotlib", "numpy", "pandas", "scipy", "timm", "torch")} | {
    "PIL": ["pillow"],
    "faiss": ["faiss-cpu", "faiss-gpu"],
    "sklearn": ["scikit-learn"],
}


def code_digest(*files: Path) -> str:
    """It changes with `files`, with all that they import from clepr or the project, and with their libraries."""
    found = imported_files(*files)
    libraries = {module.partition(".")[0] for file in found for module in _imports(file)} & LIBRARIES.keys()
    parts = [_file_digest(file) for file in found] + [f"{name} {library_version(name)}" for name in libraries]
    own = {module for file in found if not file.is_relative_to(PACKAGE) for module in _imports(file)} - {"clepr"}
    parts += [f"{name} {metadata.version(name)}" for module in own for name in _installed_as().get(module, [])]
    return hashlib.sha256(" ".join(sorted(parts)).encode()).hexdigest()[:32]


def imported_files(*files: Path) -> set[Path]:
    found, waiting = set(files), list(files)
    while waiting:
        importer = waiting.pop()
        for module in _imports(importer):
            file = _file_of(module)
            # The package's own files take nothing but the version from its top, which names all the public code.
            if file and file not in found and not (module == "clepr" and importer.is_relative_to(PACKAGE)):
                found.add(file)
                waiting.append(file)
    return found


@cache
def library_version(module: str) -> str:
    return " ".join(found.version for name in LIBRARIES[module] for found in metadata.distributions(name=name))


@cache
def _installed_as() -> Mapping[str, list[str]]:
    """For a project's own method, which may import any library. It takes a while, so clepr's own have a list."""
    return metadata.packages_distributions()


@cache
def _imports(file: Path) -> list[str]:
    """The modules that `file` may import, in functions too, with the packages above them."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # importing it will say where
        return []
    modules = [module.split(".") for node in ast.walk(tree) for module in _named_by(node, file)]
    return [".".join(parts[:depth]) for parts in modules for depth in range(1, len(parts) + 1)]


def _named_by(node: ast.AST, file: Path) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        package = file.parts[: -node.level] if node.level else ()  # a project's files are named from its top
        yield from (".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names)


@cache
def _file_of(module: str) -> Path | None:
    """In clepr, or else in the project, which is the working folder."""
    top, *below = module.split(".")
    path = (PACKAGE if top == "clepr" else Path(top)).joinpath(*below)
    return next((file for file in (path / "__init__.py", Path(f"{path}.py")) if file.is_file()), None)


@cache
def _file_digest(file: Path) -> str:
    """With the files beside it that it names, such as a template."""
    source = file.read_bytes()
    beside = sorted(path for path in file.parent.iterdir() if path.suffix not in ("", ".py"))
    named = [path.read_bytes() for path in beside if path.name.encode() in source and path.is_file()]
    return hashlib.sha256(b"".join([source, *named])).hexdigest()
