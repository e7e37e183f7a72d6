"""A script's command line: the user's words, unchanged and in order, with ours added in its spelling."""

from __future__ import annotations

import re
from typing import NamedTuple, Sequence

from ..errors import Refusal
from .infer import POSITIONALS
from .program import Program
from .script import Group

REWRITE_FLAG = "--cfg-options"
EXAMPLES = {"work_dir": "--out", "seed": "--seed", "resume": "--resume", "config": "--config"}


class Occurrence(NamedTuple):
    """One place where the user gave a flag."""

    groups: range  # indexes into Arguments.groups
    values: list[str]


def unknown_spelling(program: Program, thing: str) -> Refusal:
    """The refusal for something that neither the script nor its dialect spells."""
    if thing == "resume" and program.dialect.resume == "none":
        return Refusal(
            f"{program.script.path.name} hands no checkpoint to its trainer, so it cannot resume.",
            f'If it can, state how in {program.dialect_file}, like: resume = "--resume"',
        )
    if thing == "overrides":
        example = 'overrides = "flags" (or equals, flag, repeated, pairs, assignments, rewrite)'
    else:
        flag = EXAMPLES.get(thing, f"--{thing}")
        example = f'{thing} = "{flag}"'
    return Refusal(
        f"{program.script.path.name} does not show how it takes its {thing.replace('_', ' ')}.",
        f"State it in {program.dialect_file}, like: {example}",
    )


def _would_swallow_next(group: Group) -> bool:
    if not group.flag or "=" in group.words[0]:
        return False
    return group.flag.arity in ("?", "*", "+")


def spelt(spelling: str, value: str) -> list[str]:
    """A flag with its value: one word if the spelling ends in `=` or the value could pass for a flag."""
    if spelling.endswith("=") or value.startswith("-"):
        return [f"{spelling.rstrip('=')}={value}"]
    return [spelling, value]


def hydra_value(text: str) -> str:
    """Quoted, unless Hydra's grammar takes it as it is: a plain word, a list, a table or quoted text."""
    if re.fullmatch(r"[\w/:.+$%*@?|-]+|\$\{.*\}|\[.*\]|\{.*\}|'.*'|\".*\"", text, re.ASCII):
        return text
    return "'" + re.sub(r"(\\*)('|$)", lambda found: 2 * found[1] + (found[2] and "\\'"), text) + "'"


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
        """Move `--cfg-options KEY=VALUE ...`, which the script does not take, into the overrides."""
        kept = []
        taking = False
        for group in self.groups:
            word = group.words[0]
            name, _, attached = word.partition("=")
            if name == REWRITE_FLAG:
                taking = True
                self._take_assignment(attached)
            elif taking and "=" in word and not word.startswith("-"):
                self._take_assignment(word)
            else:
                taking = False
                kept.append(group)
        self.groups = kept

    def _take_assignment(self, word: str) -> None:
        key, equals, value = word.partition("=")
        if equals:
            self.overrides[key] = value

    def _occurrences(self, spelling: str) -> list[Occurrence]:
        name = spelling.rstrip("=")
        flag = self.script.flag(name)
        found = []
        for index, group in enumerate(self.groups):
            if flag:
                if group.flag == flag:
                    found.append(Occurrence(range(index, index + 1), group.values))
            elif group.words[0].partition("=")[0] == name:
                found.append(self._undeclared_occurrence(index))
        return found

    def _undeclared_occurrence(self, index: int) -> Occurrence:
        """A flag that the source does not show takes one value."""
        alone = range(index, index + 1)
        _, equals, attached = self.groups[index].words[0].partition("=")
        if equals:
            return Occurrence(alone, [attached])
        if index + 1 < len(self.groups):
            following = self.groups[index + 1].words[0]
            if not following.startswith("--"):
                return Occurrence(range(index, index + 2), [following])
        return Occurrence(alone, [])

    def last_value(self, spelling: str) -> str | None:
        own = self._occurrences(spelling)
        if own and own[-1].values:
            return own[-1].values[0]
        return None

    def has(self, spelling: str) -> bool:
        """Whether the user gave this flag."""
        return bool(self._occurrences(spelling))

    def given(self, thing: str) -> str | None:
        """The user's own value for something the dialect spells, such as `work_dir`."""
        spelling = self.dialect.spelling(thing)
        if spelling.is_flag:
            value = self.last_value(spelling.flag)
            if value is not None:
                return value
        if spelling.key:
            return self.given_override(spelling.key)
        return None

    def given_override(self, key: str) -> str | None:
        if self.dialect.overrides_are_flags:
            return self.last_value(f"--{key}")
        given = {name.lstrip("+"): value for name, value in self.given_overrides().items()}
        value = given.get(key.lstrip("+"))
        return value.strip("'\"") if value and self.dialect.is_for_hydra else value

    def given_overrides(self) -> dict[str, str]:
        """The user's own. The last of a key counts."""
        if self.dialect.overrides_are_flags:
            names = [group.words[0].partition("=")[0] for group in self.groups if not group.flag]
            return {name[2:]: self.last_value(name) or "true" for name in names if re.match(r"--\w", name)}
        name = self.dialect.overrides_flag.rstrip("=")
        words = []
        for group in self.groups:
            if group.flag and (name in group.flag.names or (group.flag.takes_several and not name)):
                words += group.values
            elif not group.flag and not group.words[0].startswith("--"):
                words += group.words
        if self.dialect.overrides == "pairs":
            paired = words[len(words) % 2 :]  # an odd one is the script's own first argument
            return dict(zip(paired[::2], paired[1::2]))
        found = {}
        for word in words:
            key, equals, value = word.partition("=")
            if equals:
                found[key] = value
        return {**found, **self.overrides}

    def drop(self, spelling: str) -> None:
        """Remove the user's every use of a flag, with its values."""
        dropped = {index for occurrence in self._occurrences(spelling) for index in occurrence.groups}
        self.groups = [group for index, group in enumerate(self.groups) if index not in dropped]

    def set_flag(self, spelling: str, *values: str) -> None:
        self.drop(spelling)
        self._add_flag(spelling, values)

    def _add_flag(self, spelling: str, values: Sequence[str]) -> None:
        words = [spelling, *values]
        if len(values) == 1:
            words = spelt(spelling, values[0])
        flag = self.script.flag(spelling.rstrip("="))
        if flag and flag.in_subcommand:
            self.groups.append(Group(flag, words))
        else:
            self.flags += words

    def add_config(self, path: str) -> None:
        """Before any that the user gave the script directly."""
        spelling = self.dialect.config
        flag = self.script.flag(spelling.rstrip("="))
        own = self._occurrences(spelling)
        if not self.can_set("config"):
            self.positionals.append(path)
        elif not own:
            self.set("config", path)
        elif flag and flag.takes_several:
            self.set_flag(spelling, path, *own[-1].values)
        elif flag and flag.keywords.get("action") == "append":
            self._add_flag(spelling, [path])
        else:
            raise Refusal(f"The script takes one config, and got CONFIG and {spelling}.", "Give one of them.")

    def _place_of(self, thing: str) -> int:
        for place, flag in enumerate(self.script.positionals):
            if re.fullmatch(POSITIONALS[thing], flag.names[0], re.IGNORECASE):
                return place
        return 0

    def _add_positional(self, thing: str, value: str) -> None:
        """After those of the user's words that the script takes before it."""
        missing = max(0, self._place_of(thing) - len(self.positionals))
        bare = [group for group in self.groups if not group.flag and not group.words[0].startswith("-")]
        for group in bare[:missing]:
            self.groups.remove(group)
            self.positionals += group.words
        self.positionals.append(value)

    def can_set(self, thing: str) -> bool:
        spelling = self.dialect.spelling(thing)
        if spelling.flag == "none":
            return False
        if spelling.is_flag or spelling.flag == "positional":
            return True
        return bool(spelling.key) and self.dialect.takes_overrides

    def set(self, thing: str, value: str) -> None:
        """Pass something the dialect spells, such as `work_dir`, by place, flag or override."""
        if not self.can_set(thing):
            raise unknown_spelling(self.program, thing)
        spelling = self.dialect.spelling(thing)
        if spelling.flag == "positional":
            self._add_positional(thing, value)
        elif spelling.flag:
            self.set_flag(spelling.flag, value)
        else:
            self.override(spelling.key, value)

    def override(self, key: str, value: str) -> None:
        """Change one key of the config."""
        if not self.dialect.takes_overrides:
            raise unknown_spelling(self.program, "overrides")
        if self.dialect.overrides_are_flags:
            self.set_flag(f"--{key}=" if self.dialect.overrides == "equals" else f"--{key}", value)
        elif self.dialect.is_for_hydra:
            self._override_for_hydra(key, value)
        else:
            self.overrides[key] = value

    def _override_for_hydra(self, key: str, value: str) -> None:
        """In place of the user's word for the key, and with its `+` if that added the key."""
        for group in list(self.groups):
            typed = group.words[0].partition("=")[0]
            if not group.flag and typed.lstrip("+") == key.lstrip("+"):
                self.groups.remove(group)
                key = max(key, typed, key=len)
        self.overrides[key] = hydra_value(value)

    def _override_words(self) -> list[str]:
        if self.dialect.overrides == "rewrite":
            return []  # they go into a copy of the config
        if self.dialect.overrides == "pairs":
            return [word for pair in self.overrides.items() for word in pair]
        return [f"{key}={value}" for key, value in self.overrides.items()]

    def _groups_with_overrides(self) -> list[Group]:
        groups = list(self.groups)
        added = self._override_words()
        if not added:
            return groups
        name = self.dialect.overrides_flag.rstrip("=")
        if self.dialect.overrides == "repeated":
            return groups + [Group(None, [name, word]) for word in added]
        if not name.startswith("-"):
            if groups and _would_swallow_next(groups[-1]):
                added.insert(0, "--")
            return [*groups, Group(None, added)]
        own = self._occurrences(name)
        if not own:
            return [*groups, Group(None, [name, *added])]
        # A second flag would replace the user's, so ours join it.
        last = own[-1]
        groups[last.groups.start : last.groups.stop] = [Group(None, [name, *last.values, *added])]
        return groups

    def words(self) -> tuple[list[str], list[str]]:
        """What goes before the arguments that differ by rank, and what goes after them."""
        rest = [word for group in self._groups_with_overrides() for word in group.words]
        if self.dialect.ours_last:
            return self.positionals, [*rest, *self.flags]
        if self.script.takes_remainder:
            return self.flags, [*self.positionals, *rest]
        return [*self.positionals, *self.flags], rest
