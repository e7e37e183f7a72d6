"""What a script's argparse or click calls say about it, read from its source."""

from __future__ import annotations

import ast
import functools
import importlib.util
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Sequence

from ..errors import Refusal
from .modules import Module, own_modules, package_root
from .sources import read_source
from .syntax import is_name, literal_text, method_name, parse_python, receiver

NO_VALUE = ("store_true", "store_false", "store_const", "append_const", "count", "help", "version")
REMAINDER = "..."
PARSER_METHODS = re.compile(
    r"add_argument(_group)?|add_mutually_exclusive_group|parse_args|set_defaults|error|print_\w+"
)
READS_OTHER_WORDS = re.compile(r"\bargv\b|parse_known")
# Flags that start with another character, or a subclass.
UNUSUAL_PARSER = re.compile(r"prefix_chars|\(\s*(argparse\.)?ArgumentParser\s*\)")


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
    def destination(self) -> str:
        """The attribute that it sets."""
        longest = next((name for name in self.names if name.startswith("--")), self.names[0])
        return str(self.keywords.get("dest") or longest.lstrip("-").replace("-", "_"))

    @property
    def takes_path(self) -> bool:
        """False only where its type, choices or default show that it does not."""
        if self.arity == 0 or "choices" in self.keywords:
            return False
        return not re.search(r"(?i)^int$|^float$|bool|^eval$", str(self.keywords.get("type")))

    @property
    def arity(self) -> int | str:
        """How many values it takes, in the terms of argparse's `nargs`."""
        if self.keywords.get("action") in (*NO_VALUE, "BooleanOptionalAction"):
            return 0
        nargs = self.keywords.get("nargs")
        if not nargs:
            return 1
        if nargs == "REMAINDER":
            return REMAINDER
        if isinstance(nargs, (int, str)):
            return nargs
        return "*"

    @property
    def most_values(self) -> float:
        arity = self.arity
        if isinstance(arity, int):
            return arity
        if arity == "?":
            return 1
        return float("inf")

    @property
    def takes_several(self) -> bool:
        return self.arity not in (0, 1, "?")

    def allows(self, value: str) -> bool:
        """False only if literal `choices` leave the value out."""
        choices = self.keywords.get("choices")
        if isinstance(choices, (list, tuple, set)):
            return value in choices
        return True


class Group(NamedTuple):
    """Words that belong together on a command line: a flag and its values, or one word that has none."""

    flag: Flag | None
    words: list[str]

    @property
    def values(self) -> list[str]:
        assert self.flag
        head, *following = self.words
        if "=" in head:
            return [head.partition("=")[2]]
        short_flag, attached = head[:2], head[2:]  # as in -n4
        if head not in self.flag.names and short_flag in self.flag.names:
            return [attached]
        return following


def looks_like_flag(word: str) -> bool:
    return bool(re.match(r"--?[A-Za-z_][^ =]*(=|$)", word))


class Script:
    def __init__(self, path: Path, import_folders: Sequence[Path] = ()) -> None:
        self.path = path
        self.import_folders = import_folders
        data = read_source(path)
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
        return [call for call in self.calls if method_name(call) == name]

    def _read_flags(self) -> Iterator[Flag]:
        subcommands = re.findall(r"(\w+) *= *\w+\.add_parser\(", self.text)
        for call in self.calls:
            flag = _declared_flag(call, in_subcommand=receiver(call) in subcommands)
            if flag:
                yield flag

    @functools.cached_property
    def modules(self) -> list[Module]:
        """The codebase's own that it imports, directly or not."""
        root = package_root(self.path)
        package = root / self.path.relative_to(root).parts[0]
        folders = list(dict.fromkeys([self.path.parent, root, *self.import_folders]))
        return own_modules(self.path, self.text, folders, package)

    @functools.cached_property
    def wider_text(self) -> str:
        return "\n".join([self.text, *(module.text for module in self.modules)])

    def modules_with(self, word: str) -> list[Script]:
        """Itself too, if it has the word."""
        found = [self] if word in self.text else []
        for module in self.modules:
            with suppress(OSError, Refusal):
                if word in module.text:
                    found.append(Script(module.path))
        return found

    def adopt_parser(self) -> None:
        """For a script with no flags of its own: those of the one module that makes its parser."""
        importers = {module.path: module.importer for module in self.modules}
        helpers = [helper for helper in self.modules_with("ArgumentParser(") if helper is not self]
        used = [helper for helper in helpers if helper.makes_parser_for(self.text)]
        used = used or [helper for helper in helpers if helper.makes_parser_for(importers[helper.path])]
        if len(used) == 1:
            self.flags = used[0].flags
            self.text += "\n" + used[0].text

    def makes_parser_for(self, importer: str) -> bool:
        """Whether a parser is made on import, or in a definition that the importer's text names."""
        for node in self.tree.body:
            if isinstance(node, (ast.If, ast.ImportFrom)) or "'ArgumentParser'" not in ast.dump(node):
                continue
            if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                return True
            if node.name != "main" and re.search(rf"\b{node.name}\b", importer):
                return True
        return False

    def flag(self, *names: str) -> Flag | None:
        """The first of these that the script declares."""
        for name in names:
            for flag in self.flags:
                if name in flag.names:
                    return flag
        return None

    def off_switch(self, flag: Flag) -> str | None:
        """The word that undoes a switch, if the script has one."""
        for name in flag.names:
            if name.startswith("--no-") and name != flag.names[0]:
                return name
        for other in self.flags:
            is_opposite = {flag.keywords.get("action"), other.keywords.get("action")} == {
                "store_true",
                "store_false",
            }
            if is_opposite and other.destination == flag.destination:
                return other.names[0]
        return None

    def default_of(self, flag: Flag) -> object:
        """`...` if only running the script would tell."""
        for call in self._methods("set_defaults"):
            for keyword in call.keywords:
                if keyword.arg == flag.destination:
                    return _value(keyword)
        return flag.keywords.get("default")

    @property
    def is_config(self) -> bool:
        """Whether it only sets values, as a config does, and would train nothing."""
        assigned = [
            target for node in self.tree.body if isinstance(node, ast.Assign) for target in node.targets
        ]
        if any(is_name(target, "_base_") for target in assigned) or re.search(
            r"(?m)^with read_base\(\):", self.text
        ):
            return True
        statements = [
            node for node in self.tree.body if not (isinstance(node, ast.Expr) and literal_text(node.value))
        ]
        only_assigns = all(isinstance(node, ast.Assign) for node in statements)
        return bool(assigned) and only_assigns and all(is_name(call.func, "dict") for call in self.calls)

    @property
    def takes_remainder(self) -> bool:
        """Whether a positional argument takes every word from its place on."""
        return any(flag.arity == REMAINDER for flag in self.positionals)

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
        parsing = self._methods("parse_args")
        adding = self._methods("add_argument")
        if not parsing or not self.imports("argparse"):
            return False
        if READS_OTHER_WORDS.search(self.text) or UNUSUAL_PARSER.search(self.text):
            return False
        if any(call.args or call.keywords for call in parsing):
            return False
        if not all(_literal_names(call) for call in adding):
            return False
        return self._keeps_to_itself({receiver(call) for call in parsing + adding})

    def _keeps_to_itself(self, parsers: set[str | None]) -> bool:
        """Whether these variables are made here, and used only to call a parser's usual methods."""
        made = set()
        explained: set[ast.AST] = set()
        for node in self.nodes:
            if isinstance(node, ast.Attribute) and PARSER_METHODS.fullmatch(node.attr):
                explained.add(node.value)
            elif isinstance(node, ast.Assign) and self._makes_empty_parser(node.value):
                target = node.targets[0]
                if isinstance(target, ast.Name):
                    made.add(target.id)
                    explained.add(target)
        uses = [node for node in self.nodes if isinstance(node, ast.Name) and node.id in parsers]
        return parsers <= made and explained.issuperset(uses)

    def _makes_empty_parser(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call):
            return False
        if method_name(node).endswith("_group"):
            return True
        # A keyword without a name is `**options`, which may hold parents.
        if any(keyword.arg in ("parents", None) for keyword in node.keywords):
            return False
        if isinstance(node.func, ast.Name):
            return bool(re.search(rf"from argparse import .*\b{node.func.id}\b", self.text))
        return receiver(node) == "argparse"

    def resolve(self, word: str) -> Flag | None:
        """The flag that argparse would take the word for."""
        name = word.partition("=")[0]
        exact = self.flag(name)
        if exact:
            return exact
        if not word.startswith("--"):
            short = self.flag(word[:2])  # as in -n4
            if short:
                return short
        for flag in self.flags:
            if any(full.startswith(name) for full in flag.names):
                return flag
        return None

    def split(self, args: Sequence[str]) -> list[Group]:
        """The words, grouped as argparse would read them."""
        groups: list[Group] = []
        room: float = 0  # for more values in the last group
        flags_ended = False
        flag_takes_rest = False
        for word in args:
            if flags_ended or word == "--":
                flags_ended = True
                groups.append(Group(None, [word]))
            elif looks_like_flag(word) and not flag_takes_rest:
                flag = self.resolve(word)
                group = Group(flag, [word])
                groups.append(group)
                flag_takes_rest = flag is not None and flag.arity == REMAINDER
                room = 0
                if flag and not group.values:
                    room = flag.most_values
            elif room:
                room -= 1
                groups[-1].words.append(word)
            else:
                flags_ended = self.takes_remainder
                flag_takes_rest = False
                groups.append(Group(None, [word]))
        return groups


def _declared_flag(call: ast.Call, in_subcommand: bool) -> Flag | None:
    method = method_name(call)
    is_click = receiver(call) == "click" and method in ("option", "argument")
    if not is_click and method != "add_argument":
        return None
    names = _literal_names(call)
    if not names:
        return None
    keywords = {keyword.arg: _value(keyword) for keyword in call.keywords if keyword.arg}
    if method == "option":
        keywords["action"] = _click_action(names, keywords)
        names = tuple(re.findall(r"(?<![\w-])-[\w-]+", " ".join(names)))
        if not names:
            return None
    if keywords.get("action") == "BooleanOptionalAction":
        names += tuple(f"--no-{name[2:]}" for name in names)
    return Flag(names, keywords, in_subcommand)


def _click_action(names: Sequence[str], keywords: dict[str, Any]) -> str | None:
    """What argparse would call this click option's action."""
    if keywords.get("is_flag") or any("/" in name for name in names):
        return "store_true"
    if keywords.get("multiple"):
        return "append"
    return None


def _literal_names(call: ast.Call) -> tuple[str, ...]:
    """Empty unless every positional argument is literal text."""
    names = []
    for argument in call.args:
        name = literal_text(argument)
        if not name:
            return ()
        names.append(name)
    return tuple(names)


def _value(keyword: ast.keyword) -> Any:
    """A literal, or the last name of such as `argparse.REMAINDER`, or else `...`."""
    with suppress(ValueError, TypeError):
        return ast.literal_eval(keyword.value)
    if keyword.arg in ("action", "nargs", "type"):
        if isinstance(keyword.value, ast.Attribute):
            return keyword.value.attr
        if isinstance(keyword.value, ast.Name):
            return keyword.value.id
    return ...
