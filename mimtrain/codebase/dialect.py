"""Dialects: how a codebase spells things, as TOML with no code. docs/own-codebase.md describes each key."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from ..errors import Refusal, did_you_mean
from ..model.options import LAUNCHERS, OPTIONS
from ..tomlfile import PROJECT_FILE, read_toml

BUILT_IN = Path(__file__).parent.parent / "dialects"
FORMAT = 1
RANK_PLACEHOLDERS = ("rank", "local_rank", "world_size", "nodes", "device", "master_addr")
PLACEHOLDERS = (*RANK_PLACEHOLDERS, "port", "run", "group", "stem", "package", "repeat")
USUAL_CHECKPOINTS = (
    *("**/*.pth", "**/*.pt", "**/*.ckpt", "**/*.pth.tar"),
    *("**/checkpoint-[0-9]*", "**/optimizer.bin", "**/random_states_*.pkl", "**/*.distcp"),
)
CHOICES = {
    "overrides": ("flag", "repeated", "pairs", "assignments", "flags", "rewrite", "none"),
    "ranks": ("launcher", "script"),
    "default_launcher": LAUNCHERS,
}
# These take a flag, such as "--cfg" or "--config=", or one of the words here.
SPELLINGS = {
    "config": ("positional", "none"),
    "checkpoint": ("positional", "none"),
    "resume": ("auto", "none"),
    "work_dir": ("none",),
    "seed": ("none",),
    "port": ("none",),
    "local_rank": ("none",),
    "overrides_flag": ("none",),
}


class Spelling(NamedTuple):
    """How a script takes one thing, such as its work dir."""

    flag: str  # or one of the words in SPELLINGS
    key: str = ""  # in the config, to override where there is no flag

    @property
    def is_flag(self) -> bool:
        return self.flag.startswith("-")


@dataclass(frozen=True)
class Dialect:
    """An empty value is one that nobody has stated."""

    name: str = "inferred"
    script: str = ""
    module: str = ""
    test_script: str = ""
    config_dirs: Sequence[str] = ("configs", "config", "cfgs", "options")
    config: str = ""
    checkpoint: str = ""
    overrides: str = ""
    overrides_flag: str = ""
    partial_configs: bool = False
    work_dir: str = ""
    work_dir_key: str = ""
    default_work_dir: str = ""
    shared_work_dir: bool = False
    seed: str = ""
    seed_key: str = ""
    port: str = ""
    port_key: str = ""
    port_value: str = "{port}"
    mpi_port_value: str = ""
    resume: str = ""
    resume_key: str = ""
    resume_value: str = ""
    resumes_if: Sequence[str] = ()
    local_rank: str = ""
    repeat_args: Sequence[str] = ()
    checkpoints: Sequence[str] = USUAL_CHECKPOINTS
    dead_end_checkpoints: Sequence[str] = ("**/*.safetensors", "**/pytorch_model*.bin")
    checkpoint_pointers: Sequence[str] = ("last_checkpoint",)
    checkpoint_loader: str = ""
    scalars: Sequence[str] = ("**/scalars.json", "**/*.jsonl", "**/metrics.csv")
    metrics: Sequence[str] = ()
    quiet_after: Sequence[str] = ()
    ranks: str = ""
    default_launcher: str = ""
    sets_cuda_devices: bool = True
    console_ranks: Sequence[str] = ()
    rank_args: Sequence[str] = ()
    rank_folder: str = ""
    rank_env: Mapping[str, str] = field(default_factory=dict)
    mpi_env: Mapping[str, str] = field(default_factory=dict)
    scheduler_requires: str = ""
    scheduler_env: Mapping[str, str] = field(default_factory=dict)
    scheduled_rank_env: Mapping[str, str] = field(default_factory=dict)
    preload: Sequence[str] = ()
    preload_late: Sequence[str] = ()
    import_once: Sequence[str] = ()
    recognise: Sequence[str] = ()
    recognise_files: Sequence[str] = ()

    @property
    def states_checkpoints(self) -> bool:
        return self.checkpoints is not Dialect.checkpoints

    @property
    def takes_overrides(self) -> bool:
        return self.overrides not in ("", "none")

    def spelling(self, thing: str) -> Spelling:
        """The flag and the config key for something that mimtrain can pass to the script."""
        spellings = {
            "config": Spelling(self.config),
            "checkpoint": Spelling(self.checkpoint),
            "work_dir": Spelling(self.work_dir, self.work_dir_key),
            "seed": Spelling(self.seed, self.seed_key),
            "port": Spelling(self.port, self.port_key),
            "resume": Spelling(self.resume, self.resume_key),
        }
        return spellings[thing]


KEYS = {
    **{entry.name: str(entry.type) for entry in fields(Dialect) if entry.name != "name"},
    "extends": "str",
    "format": "int",
}
EXAMPLES = {
    "str": 'text, like "--flag"',
    "bool": "true or false",
    "int": "a number",
    "Sequence[str]": 'a list of text, like ["a", "b"]',
    "Mapping[str, str]": 'a table of text, like { NAME = "value" }',
}


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def _check(path: Path, key: str, value: Any) -> None:
    kind = KEYS[key]
    if _kind_of(value) != kind:
        raise Refusal(f"{path}: `{key}` has the wrong type.", f"Write it as {EXAMPLES[kind]}.")
    if key in CHOICES:
        _check_choice(path, key, value, CHOICES[key])
    if key in SPELLINGS and not re.fullmatch(r"-[\w.-]+=?", value):
        _check_choice(path, key, value, SPELLINGS[key], ', or a flag such as "--name"')
    if key == "format" and value > FORMAT:
        raise Refusal(
            f"{path}: `format` is {value}, and this mimtrain reads up to {FORMAT}.", "Upgrade mimtrain."
        )
    for text in _texts(value):
        if key != "recognise":  # its braces belong to regular expressions
            _check_placeholders(path, key, text)
        if key.endswith(("checkpoints", "scalars")) and not _is_pattern(Path(text)):
            raise Refusal(
                f"{path}: `{key}` has the pattern {text!r}.",
                'Write patterns from the work dir, like "**/*.pt".',
            )


def _kind_of(value: object) -> str:
    """Its type, written as in KEYS."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "Sequence[str]"
    if isinstance(value, dict) and all(isinstance(item, str) for item in value.values()):
        return "Mapping[str, str]"
    return type(value).__name__


def _texts(value: object) -> list[str]:
    if isinstance(value, str):
        return [value]
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list):
        return value
    return []


def _check_choice(path: Path, key: str, value: str, allowed: Sequence[str], or_else: str = "") -> None:
    if value not in allowed:
        hint = did_you_mean(value, allowed, f"It takes {', '.join(allowed)}{or_else}.")
        raise Refusal(f"{path}: `{key}` cannot be {value!r}.", hint)


def _check_placeholders(path: Path, key: str, text: str) -> None:
    for name in re.findall(r"\{(\w+)\}", text):
        if name not in PLACEHOLDERS:
            hint = did_you_mean(name, PLACEHOLDERS, f"Known: {', '.join(PLACEHOLDERS)}.")
            raise Refusal(f"{path}: `{key}` has an unknown placeholder {{{name}}}.", hint)


def _is_pattern(path: Path) -> bool:
    stars_stand_alone = all(part == "**" or "**" not in part for part in path.parts)
    return bool(path.parts) and stars_stand_alone and not path.is_absolute()


def _own_keys(path: Path) -> dict[str, Any]:
    stated = {}
    settings = []
    if path.name == PROJECT_FILE:
        settings = [name for name, option in OPTIONS.items() if option.setting]
    for written, value in read_toml(path).items():
        key = written.replace("-", "_")
        if key in KEYS:
            _check(path, key, value)
            stated[key] = value
        elif key not in settings:
            hint = did_you_mean(key, [*KEYS, *settings], "docs/own-codebase.md lists the keys.")
            raise Refusal(f"{path}: unknown key `{written}`.", hint)
    stated.pop("format", None)
    return stated


def _with_base(own: dict[str, Any], path: Path) -> dict[str, Any]:
    """A file's keys, after those of the dialect that it extends."""
    keys = dict(own)
    if "extends" in keys:
        return {**_named(keys.pop("extends"), f"{path}: `extends` names"), **keys}
    return keys


def _named(name: str, subject: str) -> dict[str, Any]:
    names = built_in_names()
    if name.lower() not in names:
        hint = did_you_mean(name, names, f"Built in: {', '.join(names)}. --dialect also takes a TOML file.")
        raise Refusal(f"{subject} an unknown dialect, {name!r}.", hint)
    path = BUILT_IN / f"{name.lower()}.toml"
    return {**_with_base(_own_keys(path), path), "name": name.lower()}


class Stated(NamedTuple):
    keys: dict[str, Any]
    sources: dict[str, Path]  # the file of each key that stands in it, and is not from a built-in dialect


def stated_keys(choice: str | None, cwd: Path, files: Iterable[Path]) -> Stated:
    """From --dialect, else from those of `files` that exist, the last one winning."""
    if choice and not (cwd / choice).is_file():
        return Stated(_named(choice, "--dialect names"), {})
    stated = Stated({}, {})
    for path in [cwd / choice] if choice else filter(Path.is_file, files):
        own = _own_keys(path)
        stated.keys.update(_with_base(own, path))
        stated.sources.update(dict.fromkeys(own, path))
    if choice:
        stated.keys.setdefault("name", choice)
    return stated


def names_own_script(path: Path) -> bool:
    """Whether a project file is about the codebase in its own folder."""
    if any(os.path.exists(path.parent / name) for name in ("train.py", "tools/train.py")):
        return True
    return path.is_file() and bool({"script", "module"} & set(read_toml(path)))


def recognised_keys(source: str, folders: Sequence[Path]) -> dict[str, Any]:
    """From the first built-in dialect that knows the codebase by a file, or by the script's source."""
    for name in built_in_names():
        keys = _named(name, "")
        for file in keys.get("recognise_files", ()):
            if any((folder / file).exists() for folder in folders):
                return keys
        if all(re.search(pattern, source) for pattern in keys["recognise"]):
            return keys
    return {}
