"""HfArgumentParser and its subclasses: flags, or one config file in their place."""

from __future__ import annotations

import ast
import re
from typing import Any, Sequence

from ...model.options import Request
from ..arguments import REWRITE_FLAG
from ..program import Program
from ..script import Flag, Script
from .base import Call, Reader
from .dataclass import fields_of, last_name, own_classes

TRAINER_ARGUMENTS = re.compile(r"\w*TrainingArguments|[A-Z]{2,}\w*Config|RewardConfig")


def _parsed_names(script: Script) -> list[str]:
    """Every name in the functions that make a parser, since its classes are often listed apart."""
    names = []
    for module in script.modules_with("Parser("):
        for call in module.calls:
            if last_name(call.func).endswith("Parser"):
                given = [last_name(node) for node in ast.walk(call)]
                listed = [node for node in module.nodes if isinstance(node, ast.Assign)]
                values = [node.value for node in listed if last_name(node.targets[0]) in given]
                names += [*given, *(last_name(node) for value in values for node in ast.walk(value))]
    return names


def _uses_trainer(script: Script) -> bool:
    classes = own_classes(script)
    names = _parsed_names(script)
    bases = [last_name(base) for name in names if name in classes for base in classes[name].bases]
    return any(map(TRAINER_ARGUMENTS.fullmatch, [*names, *bases]))


def _as_rewrites(args: Sequence[str]) -> list[str]:
    """`--a 1 --b --c=2` as `a=1 b=true c=2`."""
    values: dict[str, list[str]] = {}
    for word in args:
        name, equals, value = word.partition("=")
        if word.startswith("--") and word != REWRITE_FLAG:
            values[name[2:].replace("-", "_")] = [value] if equals else []
        elif equals and (not values or list(values.values())[-1]):
            values[name] = [value]
        elif word != REWRITE_FLAG:
            if not values:
                return list(args)
            list(values.values())[-1].append(word)
    words = []
    for name, given in values.items():
        words.append(f"{name}={given!r}" if len(given) > 1 else f"{name}={given[0] if given else 'true'}")
    return [REWRITE_FLAG, *words] if words else []


class HuggingFace(Reader):
    def flags(self, script: Script) -> list[Flag]:
        classes = own_classes(script)
        fields = {}
        if _uses_trainer(script):
            fields = {"output_dir": {}, "seed": {"type": "int"}, "resume_from_checkpoint": {}}
        for name in _parsed_names(script):
            fields.update(fields_of(name, classes) if name in classes else ())
        if "TrlParser" in script.wider_text:
            fields["config"] = {}
        flags = []
        for name, keywords in fields.items():
            names = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"])
            flags.append(
                Flag(tuple(names), {**keywords, "nargs": "?"} if keywords.get("type") == "bool" else keywords)
            )
        return flags

    def keys(self, script: Script) -> dict[str, Any]:
        if not _uses_trainer(script):
            return {}
        keys = {"work_dir": "--output_dir", "seed": "--seed", "default_work_dir": "trainer_output"}
        # The Trainer itself ignores the flag: only the script can pass it on.
        if re.search(r"\.resume_from_checkpoint\b", script.wider_text):
            keys["resume"] = "--resume_from_checkpoint"
        else:
            keys["resume"] = "auto" if "get_last_checkpoint(" in script.wider_text else "none"
        return keys

    def read_call(self, request: Request, program: Program) -> Call:
        call = super().read_call(request, program)
        dialect = program.dialect
        if call.names_config and dialect.config.startswith("-"):
            return call._replace(keys={"work_dir_key": "output_dir", "seed_key": "seed"})
        if not call.names_config or not re.search(
            r"parse_(json_file|yaml_file|dict)", program.script.wider_text
        ):
            return call
        keys: dict[str, Any] = {"config": "positional", "overrides": "rewrite"}
        for thing in ("work_dir", "seed", "resume"):
            spelling = dialect.spelling(thing)
            if spelling.is_flag:
                keys.update({thing: "", f"{thing}_key": spelling.flag[2:].replace("-", "_")})
        return call._replace(args=_as_rewrites(call.args), keys=keys, takes_flags=False)


READER = HuggingFace()
