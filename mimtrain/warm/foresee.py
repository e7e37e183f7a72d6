"""Works out from source which libraries can be imported ahead of a script without changing what it does.

*Early* imports are those that the script makes before its first statement that could affect an import:
making them ahead is the same as making them in turn. *Late* imports are the ones that libraries put
off until training starts. They are made ahead only if none of the user's code could affect them.
"""

from __future__ import annotations

import ast
import importlib.util
import os
import re
import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

# Native code reads these when it loads, where no trace in Python can see it.
READ_AT_LOAD = re.compile(
    r"(?!TORCH_NCCL|TORCHELASTIC)(OMP_|MKL_|KMP_|GOMP_|OPENBLAS|NUMEXPR|CUDA_|LD_|PYTHON|TORCH|PYTORCH"
    r"|ATEN_|OPENCV|NPY_|MALLOC|TRITON)"
)
HARMLESS_CALL = re.compile(
    r"(print|int|float|str|bool|len|dict|list|tuple|set|range|max|min|property|staticmethod|classmethod"
    r"|os\.(path\.\w+|getcwd|getpid|getenv|environ\.get)|pathlib\.Path|logging\.getLogger|re\.compile"
    r"|(time|math|typing|argparse|collections|dataclasses|functools|contextlib|abc|enum)\.\w+"
    r"|\?(\.parent)*\.(resolve|absolute|joinpath|split|join|format|strip|lower|upper)"
    r"|(numpy|torch)\.set_printoptions|torch\.(no_grad|inference_mode)|.*\.(add_argument|parse_args|parse_known_args))"
)
CHANGES_IMPORTS = re.compile(
    r"os\.(putenv|unsetenv|chdir|environb?\.(update|clear|popitem))|sys\.(path|meta_path)\.\w+|site\.\w+"
    r"|torch\.set_default_\w+|importlib\.import_module|__import__|exec"
)
SOURCE_BUDGET = 600_000  # bytes; parsing more would cost the time that a late import saves


class Barrier(Exception):
    """Code whose effect on later imports is unknown."""


def is_installed(path: str) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.split(os.sep)))


def is_standard(path: str) -> bool:
    outside_files = not os.path.isabs(path)  # "built-in" or "frozen"
    return outside_files or (path.startswith(os.path.dirname(os.__file__)) and not is_installed(path))


class Source:
    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            self.text = file.read()
        self.tree = ast.parse(self.text, path)
        self.aliases: dict[str, str] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                self.aliases.update({alias.asname: alias.name for alias in node.names if alias.asname})
            elif isinstance(node, ast.ImportFrom):
                self.aliases.update({a.asname or a.name: f"{node.module}.{a.name}" for a in node.names})
        self.functions = {node.name: node for node in self.tree.body if isinstance(node, ast.FunctionDef)}

    def name(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self.name(node.value)}.{node.attr}"
        return self.aliases.get(node.id, node.id) if isinstance(node, ast.Name) else "?"

    def place(self, node: ast.stmt) -> str:
        return f"{os.path.basename(self.path)}, line {node.lineno},"


class Foresight:
    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.early: list[tuple[str, list[str], bool]] = []  # module, names, inside a `try`
        self.late: list[str] = []
        self.barrier = "the script imports no library that is listed as safe to fork"
        self.ignores_warnings = False
        self.variables_set: set[str] = set()
        self.patched: set[str] = set()
        self.sources: dict[str, Source] = {}
        self.entered: set[object] = set()
        try:
            for path in [*plan["packages"], plan["script"]]:
                self.run(self.source(path).tree.body, self.source(path), certain=True, guarded=False)
        except Barrier as barrier:
            self.barrier = f"{barrier} before any listed library is imported"
        if self.early:
            with suppress(Barrier):
                self.late = self.find_late()

    def source(self, path: str) -> Source:
        if path not in self.sources:
            try:
                self.sources[path] = Source(path)
            except (OSError, SyntaxError, ValueError):
                raise Barrier(f"{path} cannot be read") from None
        return self.sources[path]

    def locate(self, top: str) -> tuple[str, list[str]]:
        """`standard`, `missing`, `library`, or `own` with the folders that hold it. Imports nothing."""
        try:
            spec = importlib.util.find_spec(top)
        except (ImportError, ValueError):
            spec = None
        if spec is None:
            return "missing", []
        places = list(spec.submodule_search_locations or []) or [spec.origin or ""]
        folders = [os.path.dirname(place) for place in places]
        if is_standard(places[0]):
            return "standard", []
        return ("library", []) if is_installed(places[0]) and folders[0] != sys.path[0] else ("own", folders)

    def imports(
        self, node: ast.Import | ast.ImportFrom, source: Source
    ) -> Iterator[tuple[str, str, list[str]]]:
        """(kind, module, names) for each import; for the user's own modules, their files as `names`."""
        if isinstance(node, ast.ImportFrom):
            wanted = [(node.module or "", [alias.name for alias in node.names])]
        else:
            wanted = [(alias.name, []) for alias in node.names]
        level = getattr(node, "level", 0)
        for module, names in wanted:
            if level:
                kind, folders = "own", [os.path.normpath(os.path.join(source.path, *[".."] * level))]
            else:
                kind, folders = self.locate(module.partition(".")[0])
            yield kind, module, _files(folders, module, names) if kind == "own" else names

    def run(self, body: list[ast.stmt], source: Source, certain: bool, guarded: bool) -> None:
        """Follow statements in the order that Python would, up to the first barrier."""
        for node in body:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self.run_import(node, source, certain, guarded)
            elif isinstance(node, ast.Try):
                self.run(node.body, source, certain, guarded=True)
                for block in [*(handler.body for handler in node.handlers), node.orelse, node.finalbody]:
                    self.run(block, source, False, guarded)
            elif isinstance(node, ast.If):
                test = ast.dump(node.test)
                if "'__name__'" in test and "'__main__'" in test and "ops=[Eq()]" in test:
                    is_main = source.path == self.plan["script"]
                    self.run(node.body if is_main else node.orelse, source, certain, guarded)
                elif not source.name(node.test).endswith("TYPE_CHECKING"):
                    self.evaluate(node.test, node, source, certain)
                    self.run(node.body + node.orelse, source, False, guarded)
            elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                for decorator in node.decorator_list:
                    call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
                    self.evaluate(call, node, source, False)
                for part in node.bases if isinstance(node, ast.ClassDef) else [node.args]:
                    self.evaluate(part, node, source, False)
                if isinstance(node, ast.ClassDef):
                    self.run(node.body, source, certain, guarded)
            elif isinstance(node, (ast.Assign, ast.AnnAssign, ast.Expr, ast.Pass, ast.Return, ast.Assert)):
                self.evaluate(node, node, source, certain)
            else:
                raise Barrier(f"{source.place(node)} runs code")

    def run_import(
        self, node: ast.Import | ast.ImportFrom, source: Source, certain: bool, guarded: bool
    ) -> None:
        for kind, module, names in self.imports(node, source):
            if kind == "own":
                for path in names:
                    if path not in self.entered:
                        self.entered.add(path)
                        self.run(self.source(path).tree.body, self.source(path), certain, guarded)
            elif kind == "library" and module.partition(".")[0] in self.plan["safe"]:
                if certain:
                    self.early.append((module, names, guarded))
            elif kind == "library" and module.partition(".")[0] in self.plan["harmless"]:
                continue
            elif kind == "library" or (kind == "missing" and not guarded):
                raise Barrier(f"{source.place(node)} imports {module}")

    def evaluate(self, expression: ast.AST, statement: ast.stmt, source: Source, certain: bool) -> None:
        called = []
        for node in ast.walk(expression):
            if isinstance(node, (ast.Attribute, ast.Subscript)) and (
                not isinstance(node.ctx, ast.Load) or source.name(node) == "sys.modules"
            ):
                raise Barrier(f"{source.place(statement)} changes the process")
            if isinstance(node, ast.Call):
                name = source.name(node.func)
                if name in source.functions:
                    called.append(source.functions[name])
                elif name.startswith("warnings.") and "'ignore'" in ast.dump(node):
                    self.ignores_warnings = True
                elif not HARMLESS_CALL.fullmatch(name):
                    raise Barrier(f"{source.place(statement)} calls {name}")
        for function in called:
            if function not in self.entered:
                self.entered.add(function)
                straight = len(called) == 1 and getattr(expression, "value", None).__class__ is ast.Call
                self.run(function.body, source, certain and straight, guarded=False)

    def find_late(self) -> list[str]:
        queue = [self.plan["script"], *self.plan["packages"], *self.plan["configs"]]
        words: set[bytes] = set()
        size = 0
        for path in queue:
            source = self.source(path)
            size += len(source.text)
            if size > SOURCE_BUDGET:
                raise Barrier
            words.update(re.findall(rb"\w+", source.text))
            for node in ast.walk(source.tree):
                queue.extend(file for file in self.reached_from(node, source) if file not in queue)
            self.note_changes(source)
        if any(map(READ_AT_LOAD.match, self.variables_set)):
            raise Barrier
        return [
            module
            for module, triggers in self.plan["late"].items()
            if self.locate(module.partition(".")[0])[0] == "library"
            and (not triggers or words & {trigger.encode() for trigger in triggers})
        ]

    def reached_from(self, node: ast.AST, source: Source) -> Iterator[str]:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for kind, module, names in self.imports(node, source):
                if kind == "own":
                    yield from names
                elif kind == "library" and module.partition(".")[0] not in self.plan["harmless"]:
                    raise Barrier
        elif isinstance(node, ast.keyword) and node.arg == "imports" and source.path in self.plan["configs"]:
            # A config names the modules that it brings in, as in `custom_imports = dict(imports=[...])`.
            for text in ast.walk(node):
                if isinstance(text, ast.Constant) and isinstance(text.value, str):
                    yield from self.reached_from(ast.Import([ast.alias(text.value, None)]), source)

    def note_changes(self, source: Source) -> None:
        accounted = set()
        for node in ast.walk(source.tree):
            key = None
            if isinstance(node, ast.Call):
                name = source.name(node.func)
                if CHANGES_IMPORTS.fullmatch(name):
                    raise Barrier
                if name in ("os.environ.setdefault", "os.environ.pop"):
                    key = node.args[0]
            elif isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
                if source.name(node.value) in ("sys.path", "sys.modules"):
                    raise Barrier
                if source.name(node.value) == "os.environ":
                    key = node.slice if sys.version_info >= (3, 9) else getattr(node.slice, "value", node)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                if source.name(node) in ("sys.path", "os.environ"):
                    raise Barrier
                self.patched.add(source.name(node))
            if key is not None:
                if not isinstance(key, ast.Constant):
                    raise Barrier
                self.variables_set.add(str(key.value))
            if isinstance(node, (ast.Attribute, ast.Subscript)):
                accounted.add(node.value)
            elif isinstance(node, ast.Compare):
                accounted.update(node.comparators)
            if source.name(node) == "os.environ" and node not in accounted:
                raise Barrier  # under another name, its changes cannot be followed


def _files(folders: list[str], module: str, names: list[str]) -> list[str]:
    parts = module.split(".") if module else []
    stems = [parts[: depth + 1] for depth in range(len(parts))] + [[*parts, name] for name in names]
    found = []
    for folder in folders:
        for stem in stems:
            base = os.path.join(folder, *stem)
            files = [
                path for path in (os.path.join(base, "__init__.py"), base + ".py") if os.path.isfile(path)
            ]
            if not files and stem == parts and not os.path.isdir(base) and len(folders) == 1:
                raise Barrier(f"the source of {module} cannot be read")
            found += files[:1]
    return found
