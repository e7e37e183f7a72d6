"""A script's command line: the user's words, unchanged and in order, with ours added in its spelling."""

from __future__ import annotations

import re
from typing import Sequence

from ..errors import Refusal
from .infer import POSITIONALS
from .program import Program
from .script import REMAINDER, Group

REWRITE_FLAG = "--cfg-options"
EXAMPLES = {"work_dir": "--out", "seed": "--seed", "resume": "--resume", "config": "--config"}


def unknown_spelling(program: Program, thing: str) -> Refusal:
    example = f'{thing} = "{EXAMPLES.get(thing, "--" + thing)}"'
    if thing == "overrides":
        example = 'overrides = "flags" (or flag, repeated, pairs, assignments, rewrite)'
    return Refusal(
        f"{program.script.path.name} does not show how it takes its {thing.replace('_', ' ')}.",
        f"State it in {program.codebase.root / 'mimtrain.toml'} or a --dialect file, like: {example}",
    )


def spelt(spelling: str, value: str) -> list[str]:
    if spelling.endswith("=") or value.startswith("-"):
        return [f"{spelling.rstrip('=')}={value}"]
    return [spelling, value]


class Arguments:
    def __init__(self, program: Program, args: Sequence[str]) -> None:
        self.program = program
        self.dialect = program.dialect
        self.script = program.script
        self.groups = self.script.split(args)
        self.positionals: list[str] = []
        self.flags: list[str] = []
        self.overrides: dict[str, str] = {}
        if self.dialect.overrides == "rewrite" and not self.script.flag(REWRITE_FLAG):
            self._take_rewrites()

    def _take_rewrites(self) -> None:
        kept, taking = [], False
        for group in self.groups:
            word = group.words[0]
            is_flag = word.partition("=")[0] == REWRITE_FLAG
            if is_flag or (taking and "=" in word and not word.startswith("-")):
                taking, word = True, word.partition("=")[2] if is_flag else word
                self.overrides.update([word.partition("=")[::2]] if "=" in word else [])
            else:
                taking = False
                kept.append(group)
        self.groups = kept

    def _occurrences(self, spelling: str) -> list[tuple[range, list[str]]]:
        """Where the user gave a flag, and its values. A flag that the source does not show takes one."""
        name = spelling.rstrip("=")
        flag = self.script.flag(name)
        found = []
        for index, group in enumerate(self.groups):
            head, joined, value = group.words[0].partition("=")
            if flag and group.flag == flag:
                found.append((range(index, index + 1), group.values))
            elif not flag and head == name:
                following = [] if joined else self.groups[index + 1 : index + 2]
                values = [value] if joined else [g.words[0] for g in following if g.words[0][:2] != "--"]
                found.append((range(index, index + 1 + len(values) - bool(joined)), values))
        return found

    def has(self, spelling: str) -> bool:
        return bool(self._occurrences(spelling))

    def given(self, thing: str) -> str | None:
        """The user's own value for something the dialect spells, such as `work_dir`."""
        spelling, key = getattr(self.dialect, thing), getattr(self.dialect, f"{thing}_key", "")
        values = [values for _, values in self._occurrences(spelling)] if spelling.startswith("-") else []
        if values and values[-1]:
            return values[-1][0]
        if key and self.dialect.overrides == "flags" and self.has(f"--{key}"):
            return next(iter(self._occurrences(f"--{key}")[-1][1]), None)
        words = [word for group in self.groups for word in (group.values if group.flag else group.words)]
        if self.dialect.overrides == "pairs":
            return dict(zip(words, words[1:])).get(key) if key else None
        assigned = dict(word.partition("=")[::2] for word in words if "=" in word)
        return {**assigned, **self.overrides}.get(key) if key else None

    def drop(self, spelling: str) -> None:
        dropped = {index for where, _ in self._occurrences(spelling) for index in where}
        self.groups = [group for index, group in enumerate(self.groups) if index not in dropped]

    def set_flag(self, spelling: str, *values: str) -> None:
        self.drop(spelling)
        self._add_flag(spelling, values)

    def _add_flag(self, spelling: str, values: Sequence[str]) -> None:
        words = spelt(spelling, values[0]) if len(values) == 1 else [spelling, *values]
        flag = self.script.flag(spelling.rstrip("="))
        if flag and flag.in_subcommand:
            self.groups.append(Group(flag, words))
        else:
            self.flags += words

    def add_config(self, path: str) -> None:
        """Before any that the user gave the script directly."""
        spelling = self.dialect.config
        flag, own = self.script.flag(spelling.rstrip("=")), self._occurrences(spelling)
        if not self.can_set("config"):
            self.positionals.append(path)
        elif not own:
            self.set("config", path)
        elif flag and flag.takes_several:
            self.set_flag(spelling, path, *own[-1][1])
        elif flag and flag.keywords.get("action") == "append":
            self._add_flag(spelling, [path])
        else:
            raise Refusal(f"The script takes one config, and got CONFIG and {spelling}.", "Give one of them.")

    def _add_positional(self, thing: str, value: str) -> None:
        names = [flag.names[0] for flag in self.script.positionals]
        place = next((n for n, name in enumerate(names) if re.fullmatch(POSITIONALS[thing], name, re.I)), 0)
        bare = [group for group in self.groups if not group.flag and group.words[0][:1] != "-"]
        for group in bare[: max(0, place - len(self.positionals))]:
            self.groups.remove(group)
            self.positionals += group.words
        self.positionals.append(value)

    def can_set(self, thing: str) -> bool:
        spelling, key = getattr(self.dialect, thing), getattr(self.dialect, f"{thing}_key", "")
        by_key = bool(key) and self.dialect.overrides not in ("", "none")
        return spelling != "none" and (spelling.startswith("-") or spelling == "positional" or by_key)

    def set(self, thing: str, value: str) -> None:
        spelling = getattr(self.dialect, thing)
        if not self.can_set(thing):
            raise unknown_spelling(self.program, thing)
        if spelling == "positional":
            self._add_positional(thing, value)
        elif spelling:
            self.set_flag(spelling, value)
        else:
            self.override(getattr(self.dialect, f"{thing}_key"), value)

    def override(self, key: str, value: str) -> None:
        if self.dialect.overrides in ("", "none"):
            raise unknown_spelling(self.program, "overrides")
        if self.dialect.overrides == "flags":
            self.set_flag(f"--{key}", value)
        else:
            self.overrides[key] = value

    def words(self) -> tuple[list[str], list[str]]:
        """What goes before the arguments that differ by rank, and what goes after them."""
        style, name = self.dialect.overrides, self.dialect.overrides_flag.rstrip("=")
        groups = list(self.groups)
        added = [f"{key}={value}" for key, value in self.overrides.items() if style != "rewrite"]
        if style == "pairs":
            added = [word for pair in self.overrides.items() for word in pair]
        own = self._occurrences(name) if name.startswith("-") else []
        if added and style == "repeated":
            groups += [Group(None, [name, word]) for word in added]
        elif added and own:
            # A second flag would replace the user's, so ours join it.
            where, values = own[-1]
            groups[where.start : where.stop] = [Group(None, [name, *values, *added])]
        elif added and name.startswith("-"):
            groups.append(Group(None, [name, *added]))
        elif added:
            last = groups[-1] if groups else None
            if last and last.flag and last.flag.arity in ("?", "*", "+") and "=" not in last.words[0]:
                # That flag would swallow the first of them.
                added.insert(0, "--")
            groups.append(Group(None, added))
        rest = [word for group in groups for word in group.words]
        if any(flag.arity == REMAINDER for flag in self.script.positionals):
            return self.flags, [*self.positionals, *rest]
        return [*self.positionals, *self.flags], rest
