"""Works out from source which libraries can be imported ahead of a script without changing what it does.

*Early* imports are those that the script makes before its first statement that could affect an import:
making them ahead is the same as making them in turn. *Late* imports are the ones that libraries put
off until training starts. They are made ahead only if none of the user's code could affect them.
"""

from __future__ import annotations

import ast
import re
import sys
from contextlib import suppress

from .source import Barrier, Import, Origin, Source, locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator

    from .plan import PreloadPlan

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


SIMPLE_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.Expr, ast.Pass, ast.Return, ast.Assert)
NOT_TRACKED = "the user's code may change what an import does"


class EarlyImport:
    def __init__(self, wanted: Import, guarded: bool) -> None:
        self.module = wanted.module
        self.names = wanted.names
        self.guarded = guarded  # inside a `try`


class ImportAnalysis:
    def __init__(self, plan: PreloadPlan) -> None:
        self.plan = plan
        self.early: list[EarlyImport] = []
        self.late: list[str] = []
        self.barrier = "the script imports no library that is listed as safe to fork"
        self.ignores_warnings = False
        self.variables_set: set[str] = set()
        self.patched: set[str] = set()
        self.sources: dict[str, Source] = {}
        self.entered: set[object] = set()
        try:
            for path in [*plan.packages, plan.script]:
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

    def run(self, body: list[ast.stmt], source: Source, certain: bool, guarded: bool) -> None:
        """Follow statements in Python's order, up to the first barrier. `certain`: they surely run."""
        for node in body:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self.run_import(node, source, certain, guarded)
            elif isinstance(node, ast.Try):
                self.run(node.body, source, certain, guarded=True)
                for block in [*(handler.body for handler in node.handlers), node.orelse, node.finalbody]:
                    self.run(block, source, certain=False, guarded=guarded)
            elif isinstance(node, ast.If):
                self.run_if(node, source, certain, guarded)
            elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
                self.decorate(node, source)
                self.evaluate(node.args, node, source, certain=False)
            elif isinstance(node, ast.ClassDef):
                self.decorate(node, source)
                for base in node.bases:
                    self.evaluate(base, node, source, certain=False)
                self.run(node.body, source, certain, guarded)
            elif isinstance(node, SIMPLE_STATEMENTS):
                self.evaluate(node, node, source, certain)
            else:
                raise Barrier(f"{source.place(node)} runs code")

    def run_if(self, node: ast.If, source: Source, certain: bool, guarded: bool) -> None:
        test = ast.dump(node.test)
        if "'__name__'" in test and "'__main__'" in test and "ops=[Eq()]" in test:
            is_main = source.path == self.plan.script
            self.run(node.body if is_main else node.orelse, source, certain, guarded)
        elif not source.name(node.test).endswith("TYPE_CHECKING"):
            self.evaluate(node.test, node, source, certain)
            self.run(node.body + node.orelse, source, certain=False, guarded=guarded)

    def decorate(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, source: Source) -> None:
        for decorator in node.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            self.evaluate(call, node, source, certain=False)

    def run_import(
        self, node: ast.Import | ast.ImportFrom, source: Source, certain: bool, guarded: bool
    ) -> None:
        for wanted in source.imports(node):
            if wanted.origin is Origin.OWN:
                for path in wanted.files():
                    if path not in self.entered:
                        self.entered.add(path)
                        self.run(self.source(path).tree.body, self.source(path), certain, guarded)
            elif self.is_unlisted(wanted) or (wanted.origin is Origin.MISSING and not guarded):
                raise Barrier(f"{source.place(node)} imports {wanted.module}")
            elif wanted.origin is Origin.LIBRARY and wanted.top in self.plan.safe and certain:
                self.early.append(EarlyImport(wanted, guarded))

    def is_unlisted(self, wanted: Import) -> bool:
        return wanted.origin is Origin.LIBRARY and wanted.top not in self.plan.harmless

    def evaluate(self, expression: ast.AST, statement: ast.stmt, source: Source, certain: bool) -> None:
        called = []
        for node in ast.walk(expression):
            if _is_written(node) or source.name(node) == "sys.modules":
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
                straight = len(called) == 1 and isinstance(getattr(expression, "value", None), ast.Call)
                self.run(function.body, source, certain and straight, guarded=False)

    def find_late(self) -> list[str]:
        queue = [self.plan.script, *self.plan.packages, *self.plan.configs]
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
        late = []
        for module, triggers in self.plan.late.items():
            is_triggered = not triggers or any(trigger.encode() in words for trigger in triggers)
            if is_triggered and locate(module, []).origin is Origin.LIBRARY:
                late.append(module)
        return late

    def reached_from(self, node: ast.AST, source: Source) -> Iterator[str]:
        """The user's files that a node imports."""
        imports = []
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            imports = source.imports(node)
        elif isinstance(node, ast.keyword) and node.arg == "imports" and source.path in self.plan.configs:
            # A config names the modules that it brings in, as in `custom_imports = dict(imports=[...])`.
            values = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
            imports = [locate(value, []) for value in values if isinstance(value, str)]
        for wanted in imports:
            if self.is_unlisted(wanted):
                raise Barrier(NOT_TRACKED)
            if wanted.origin is Origin.OWN:
                yield from wanted.files()

    def note_changes(self, source: Source) -> None:
        """Which variables the source sets, and which attributes it replaces."""
        accounted = set()
        for node in ast.walk(source.tree):
            if _changes_imports(node, source):
                raise Barrier(NOT_TRACKED)
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                self.patched.add(source.name(node))
            key = _variable_set_by(node, source)
            if isinstance(key, ast.Constant):
                self.variables_set.add(str(key.value))
            elif key:
                raise Barrier(NOT_TRACKED)
            if isinstance(node, (ast.Attribute, ast.Subscript)):
                accounted.add(node.value)
            elif isinstance(node, ast.Compare):
                accounted.update(node.comparators)
            if source.name(node) == "os.environ" and node not in accounted:
                raise Barrier(NOT_TRACKED)  # under another name, its changes cannot be followed


def _is_written(node: ast.AST) -> bool:
    return isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load)


def _changes_imports(node: ast.AST, source: Source) -> bool:
    if isinstance(node, ast.Call):
        return bool(CHANGES_IMPORTS.fullmatch(source.name(node.func)))
    if not _is_written(node):
        return False
    if isinstance(node, ast.Subscript):
        return source.name(node.value) in ("sys.path", "sys.modules")
    return source.name(node) in ("sys.path", "os.environ")


def _variable_set_by(node: ast.AST, source: Source) -> ast.AST | None:
    """The expression for its name."""
    if isinstance(node, ast.Call) and source.name(node.func) in ("os.environ.setdefault", "os.environ.pop"):
        return node.args[0]
    if not (
        isinstance(node, ast.Subscript) and _is_written(node) and source.name(node.value) == "os.environ"
    ):
        return None
    if sys.version_info >= (3, 9):
        return node.slice
    return getattr(node.slice, "value", node)
