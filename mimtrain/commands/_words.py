"""Which words of a command line are ours, and which are the script's."""

from __future__ import annotations

import itertools
import re
import shlex
from typing import Callable, Collection, Mapping, NamedTuple, Sequence

from ..errors import Refusal
from ..model.options import OPTIONS
from ..notes import note

# torchrun's flags, which it takes with dashes or underscores.
TORCHRUN = (
    *("nproc-per-node", "master-port", "master-addr", "node-rank", "max-restarts"),
    *("rdzv-endpoint", "rdzv-backend", "rdzv-id", "rdzv-conf", "monitor-interval"),
)
TORCHRUN_FLAGS = {f"--{spelling}": name for name in TORCHRUN for spelling in (name, name.replace("-", "_"))}


class Words(NamedTuple):
    ours: list[str]
    names: list[str]  # such as PACKAGE and CONFIG
    rest: list[str]


def split_words(words: Sequence[str], takes_value: Mapping[str, bool], most_names: int) -> Words:
    """Ours are matched as whole words: click would read `-lr` as `-l r`."""
    found = Words([], [], [])
    remaining = iter(words)
    for word in remaining:
        flag, joined, value = word.partition("=")
        if re.fullmatch(r"-[Ggcj]\d+", word):
            flag, joined, value = word[:2], "=", word[2:]
        if word == "--":
            found.rest.extend(remaining)
        elif takes_value.get(flag):
            given = value if joined else next(remaining, None)
            found.ours.append(flag)
            if given is not None:
                found.ours.append(given)
        elif word == "-m" and most_names > 1 and not found.names and not found.rest:
            found.names.append(f"module:{next(remaining, '')}")
        elif word in takes_value:
            found.ours.append(word)
        elif len(found.names) < most_names and not found.rest and not word.startswith("-"):
            found.names.append(word)
        else:
            found.rest.append(word)
    return found


def _in_our_spelling(words: Sequence[str], own: Mapping[str, bool]) -> list[str]:
    ours, passed_on = [], []
    remaining = iter(words)
    for word in remaining:
        if word in own:
            ours.append(word)
            if own[word]:
                ours += itertools.islice(remaining, 1)
            continue
        name, value = TORCHRUN_FLAGS[word], next(remaining, None)
        if value is None:
            raise Refusal(f"{word} needs a value.", "Put it after the flag.")
        if name == "rdzv-endpoint":
            address, _, port = value.partition(":")
            ours += ["--master-addr", address]
            if port.strip("0"):
                ours += ["--port", port]
        elif name == "rdzv-backend":
            note(f"{word} is not needed: the ranks meet at rank 0's host")
        elif name in ("rdzv-id", "rdzv-conf", "monitor-interval"):
            passed_on.append(f"{word}={value}")
        else:
            ours += ["--port" if name == "master-port" else f"--{name}", value]
    return [*ours, "--torchrun-args", shlex.join(passed_on)] if passed_on else ours


def sort_words(
    words: Sequence[str],
    own: Mapping[str, bool],
    most_names: int,
    declared_by: Callable[[Sequence[str]], Collection[str]],
) -> Words:
    """`own` says for each of our flags whether it takes a value. `declared_by` reads the named script."""
    flags = {**dict.fromkeys(TORCHRUN_FLAGS, True), **own}
    found = split_words(words, flags, most_names)
    yielding = {flag for option in OPTIONS.values() if option.yields for flag in option.flags}
    yielding.update(flag for flag in TORCHRUN_FLAGS if flag not in own)
    if yielding.intersection(found.ours):
        scripts = yielding.intersection(declared_by(found.names))
        found = split_words(words, {flag: flags[flag] for flag in flags if flag not in scripts}, most_names)
    return found._replace(ours=_in_our_spelling(found.ours, own))
