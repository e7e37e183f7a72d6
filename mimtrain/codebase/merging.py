"""A run's script arguments together with those of its `resume`: the new add to the old, and win."""

from __future__ import annotations

from typing import Sequence

from .arguments import REWRITE_FLAG
from .program import Program
from .script import Group


def _holds_overrides(group: Group, program: Program) -> bool:
    flag = group.flag
    if not flag or not flag.takes_several or flag.keywords.get("action") in ("append", "extend"):
        return False
    is_named = {program.dialect.overrides_flag.rstrip("="), REWRITE_FLAG} & set(flag.names)
    return bool(is_named) or (bool(group.values) and all("=" in value for value in group.values))


def merged(program: Program, old: Sequence[str], new: Sequence[str]) -> list[str]:
    script = program.script
    groups = script.split(old)
    for group in script.split(new):
        same = [index for index, each in enumerate(groups) if group.flag and each.flag == group.flag]
        if same and _holds_overrides(group, program):  # a second flag would replace the first
            assert group.flag
            words = [group.flag.names[0], *groups[same[-1]].values, *group.values]
            groups[same[-1]] = Group(group.flag, words)
        elif program.dialect.is_for_hydra and not group.flag:  # it refuses to add a key twice
            key = group.words[0].partition("=")[0]
            groups = [*(each for each in groups if each.words[0].partition("=")[0] != key), group]
        elif group.flag and (script.takes_remainder or "--" in old):
            flags = (index for index, each in enumerate(groups) if not each.flag)
            groups.insert(next(flags, len(groups)), group)
        else:
            groups.append(group)
    return [word for group in groups for word in group.words]
