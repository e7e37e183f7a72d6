"""What a script's argparse or click calls say about it, read from its source."""

from __future__ import annotations

import ast
import importlib.util
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Sequence

from ..errors import Refusal

NO_VALUE = ("store_true", "store_false", "store_const", "append_const", "count", "help", "version")
REMAINDER = "..."
PARSER_METHODS = re.compile(
    r"add_argument(_group)?|add_mutually_exclusive_group|parse_args|set_defaults|error|print_\w+"
)


def parse_python(source: bytes | str, path: Path) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the script's own, such as a bad escape: Python shows them later
        return ast.parse(source, str(path))


@dataclass(frozen=True)
class Flag:
    """An option, or a positional argument."""

    names: tuple[str, ...]
    keywords: dict[str, Any] = field(compare=False)  # literals as values; anything else by its last name
    in_subcommand: bool = False

    @property
    def is_positional(self) -> bool:
        return not self.names[0].startswith("-")

    @property
    def arity(self) -> int | str:
        if self.keywords.get("action") in (*NO_VALUE, "BooleanOptionalAction"):
            return 0
        arity = self.keywords.get("nargs") or 1
        return REMAINDER if arity == "REMAINDER" else arity if isinstance(arity, (int, str)) else "*"

    @property
    def takes_several(self) -> bool:
        return self.arity not in (0, 1, "?")

    def allows(self, value: str) -> bool:
        choices = self.keywords.get("choices")
        return not isinstance(choices, (list, tuple, set)) or value in choices


class Group(NamedTuple):
    """Words that belong together on a command line: a flag and its values, or one word that has none."""

    flag: Flag | None
    words: list[str]

    @property
    def values(self) -> list[str]:
        assert self.flag
        head = self.words[0]
        if "=" in head:
            return [head.partition("=")[2]]
        joined = head not in self.flag.names and head[:2] in self.flag.names
        return [head[2:]] if joined else self.words[1:]


def looks_like_flag(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z_][^ =]*(=|$)", word))


class Script:
    def __init__(self, path: Path) -> None:
        self.path = path
        data = path.read_bytes()
        try:
            self.tree = parse_python(data, path)
        except (SyntaxError, ValueError) as error:
            raise Refusal(
                f"{path} does not parse: {error}.", "Correct it, or use the Python it is for."
            ) from None
        self.text = importlib.util.decode_source(data)
        self.nodes = list(ast.walk(self.tree))
        self.calls = sorted(
            (node for node in self.nodes if isinstance(node, ast.Call)), key=lambda node: node.lineno
        )
        self.flags = list(self._read_flags())

    def _methods(self, name: str) -> list[ast.Call]:
        return [call for call in self.calls if getattr(call.func, "attr", "") == name]

    def _read_flags(self) -> Iterator[Flag]:
        subcommands = re.findall(r"(\w+) *= *\w+\.add_parser\(", self.text)
        for call in self.calls:
            owner, method = _receiver(call), getattr(call.func, "attr", "")
            is_click = owner == "click" and method in ("option", "argument")
            names = _literal_names(call) if is_click or method == "add_argument" else ()
            keywords = {keyword.arg: _value(keyword) for keyword in call.keywords if keyword.arg and names}
            if is_click and method == "option":
                is_switch = keywords.get("is_flag") or any("/" in name for name in names)
                keywords["action"] = "store_true" if is_switch else keywords.get("multiple") and "append"
                names = tuple(re.findall(r"(?<![\w-])-[\w-]+", " ".join(names)))
            if keywords.get("action") == "BooleanOptionalAction":
                names += tuple(f"--no-{name[2:]}" for name in names)
            if names:
                yield Flag(names, keywords, owner in subcommands)

    def adopt_parser(self, folders: Sequence[Path]) -> None:
        """For a script with no flags of its own: those of the one module that makes its parser."""
        stems = []
        for node in self.nodes:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                package = (getattr(node, "module", "") or "").split(".")
                stems += [package, *([*package, *alias.name.split(".")] for alias in node.names)]
        bases = {folder.joinpath(*stem) for folder in folders for stem in stems if any(stem)}
        paths = [path for base in bases for path in (Path(f"{base}.py"), base / "__init__.py")]
        helpers = []
        for path in paths:
            with suppress(OSError, Refusal):
                if b"ArgumentParser(" in path.read_bytes():
                    helpers.append(Script(path))
        used = [helper for helper in helpers if helper.makes_parser_for(self.text)]
        if len(used) == 1:
            self.flags = used[0].flags
            self.text += "\n" + used[0].text

    def makes_parser_for(self, importer: str) -> bool:
        for node in self.tree.body:
            if "'ArgumentParser'" in ast.dump(node) and not isinstance(node, (ast.If, ast.ImportFrom)):
                name = getattr(node, "name", "")
                if name != "main" and re.search(rf"\b{name}\b", importer):
                    return True
        return False

    def flag(self, *names: str) -> Flag | None:
        """The first of these that the script declares."""
        return next((flag for name in names for flag in self.flags if name in flag.names), None)

    @property
    def positionals(self) -> list[Flag]:
        return [flag for flag in self.flags if flag.is_positional]

    def imports(self, module: str) -> bool:
        return bool(re.search(rf"^\s*(import|from) {re.escape(module)}\b", self.text, re.MULTILINE))

    def top_imports(self) -> Iterator[str]:
        """The script's unconditional imports, up to where it changes sys.path."""
        for node in self.tree.body:
            if "Name(id='sys', ctx=Load()), attr='path'" in ast.dump(node):
                return
            if isinstance(node, ast.Import):
                yield "import " + ", ".join(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield f"from {node.module} import " + ", ".join(alias.name for alias in node.names)

    def declares_every_flag(self) -> bool:
        """True only if nothing outside the literal add_argument calls can add to what the script takes."""
        parsing, adding = self._methods("parse_args"), self._methods("add_argument")
        if not parsing or not self.imports("argparse") or re.search(r"\bargv\b|parse_known", self.text):
            return False
        if any(call.args or call.keywords for call in parsing) or not all(map(_literal_names, adding)):
            return False
        if re.search(r"prefix_chars|\(\s*(argparse\.)?ArgumentParser\s*\)", self.text):
            return False
        parsers = set(map(_receiver, parsing + adding))
        made = set()
        explained: set[ast.AST] = set()
        for node in self.nodes:
            if isinstance(node, ast.Attribute) and PARSER_METHODS.fullmatch(node.attr):
                explained.add(node.value)
            elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
                maker = node.value.func
                standard = _receiver(node.value) == "argparse" or re.search(
                    rf"from argparse import .*\b{getattr(maker, 'id', '-')}\b", self.text
                )
                inherits = any(keyword.arg in ("parents", None) for keyword in node.value.keywords)
                if (standard and not inherits) or getattr(maker, "attr", "").endswith("_group"):
                    made.add(getattr(node.targets[0], "id", ""))
                    explained.add(node.targets[0])
        uses = [node for node in self.nodes if isinstance(node, ast.Name) and node.id in parsers]
        return parsers <= made and explained.issuperset(uses)

    def resolve(self, word: str) -> Flag | None:
        """The flag that argparse would take the word for."""
        name = word.partition("=")[0]
        abbreviated = [flag for flag in self.flags if any(full.startswith(name) for full in flag.names)]
        joined = None if word.startswith("--") else self.flag(word[:2])
        return self.flag(name) or joined or (abbreviated[0] if abbreviated else None)

    def split(self, args: Sequence[str]) -> list[Group]:
        groups: list[Group] = []
        room: float = 0
        trailing = False
        takes_rest = any(flag.arity == REMAINDER for flag in self.positionals)
        for word in args:
            last = groups[-1].flag if groups else None
            if trailing or word == "--":
                trailing = True
                groups.append(Group(None, [word]))
            elif looks_like_flag(word) and not (last and last.arity == REMAINDER):
                flag = self.resolve(word)
                groups.append(Group(flag, [word]))
                arity = flag.arity if flag and not groups[-1].values else 0
                room = arity if isinstance(arity, int) else 1 if arity == "?" else float("inf")
            elif room:
                room -= 1
                groups[-1].words.append(word)
            else:
                trailing = takes_rest
                groups.append(Group(None, [word]))
        return groups


def _receiver(call: ast.Call) -> str | None:
    """The `parser` of `parser.method()`."""
    return getattr(getattr(call.func, "value", None), "id", None)


def _literal_names(call: ast.Call) -> tuple[str, ...]:
    names = tuple(getattr(arg, "value", None) for arg in call.args)
    return tuple(map(str, names)) if all(isinstance(name, str) and name for name in names) else ()


def _value(keyword: ast.keyword) -> Any:
    try:
        return ast.literal_eval(keyword.value)
    except (ValueError, TypeError):
        name = getattr(keyword.value, "attr", None) or getattr(keyword.value, "id", None)
        return name if keyword.arg in ("action", "nargs", "type") and name else ...
