"""Dialects: how a codebase spells things, as TOML with no code. docs/own-codebase.md describes each key."""

from __future__ import annotations

import functools
import os
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence

from ..errors import Refusal, did_you_mean
from ..model.options import LAUNCHERS, OPTIONS
from ..tomlfile import PROJECT_FILE, read_toml
from .sources import source_path

BUILT_IN = Path(__file__).parent.parent / "dialects"
FORMAT = 1
RANK_PLACEHOLDERS = ("rank", "local_rank", "world_size", "nodes", "device", "master_addr")
PLACEHOLDERS = (*RANK_PLACEHOLDERS, "port", "run", "group", "stem", "package", "repeat", "work_dir")
USUAL_CHECKPOINTS = (
    *("**/*.pth", "**/*.pt", "**/*.ckpt", "**/*.pth.tar"),
    *("**/checkpoint-[0-9]*", "**/optimizer.bin", "**/random_states_*.pkl", "**/*.distcp"),
)
USUAL_SCALARS = (
    *("**/scalars.json", "**/*.jsonl", "**/trainer_state.json", "**/events.out.tfevents.*", "**/log.txt"),
    *(f"**/*{name}.json" for name in ("results", "metrics", "history")),
    *(f"**/*{name}.csv" for name in ("metrics", "results", "summary", "log", "history", "progress")),
)
REGULAR_EXPRESSIONS = ("recognise", "printed_metrics", "fixed_ranks")
CHOICES = {
    "overrides": ("flag", "repeated", "pairs", "assignments", "flags", "equals", "hydra", "rewrite", "none"),
    "reader": ("hydra", "lightning", "huggingface", "dataclass"),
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
    reader: str = ""
    script: str = ""
    module: str = ""
    test_script: str = ""
    config_dirs: Sequence[str] = ("configs", "config", "conf", "cfgs", "options")
    config: str = ""
    checkpoint: str = ""
    checkpoint_key: str = ""
    overrides: str = ""
    overrides_flag: str = ""
    ours_last: bool = False
    partial_configs: bool = False
    work_dir: str = ""
    work_dir_key: str = ""
    default_work_dir: str = ""
    fresh_work_dir: str = ""
    work_dir_overrides: Mapping[str, str] = field(default_factory=dict)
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
    set_aside: Sequence[str] = ()
    scalars: Sequence[str] = USUAL_SCALARS
    printed_metrics: Sequence[str] = ()
    metrics: Sequence[str] = ()
    quiet_after: Sequence[str] = ()
    ranks: str = ""
    ranks_key: str = ""
    nodes_key: str = ""
    fixed_ranks: str = ""
    default_launcher: str = ""
    sets_cuda_devices: bool = True
    console_ranks: Sequence[str] = ()
    rank_args: Sequence[str] = ()
    rank_folder: str = ""
    rank_env: Mapping[str, str] = field(default_factory=dict)
    cpu_env: Mapping[str, str] = field(default_factory=dict)
    mpi_env: Mapping[str, str] = field(default_factory=dict)
    scheduler_requires: str = ""
    scheduler_env: Mapping[str, str] = field(default_factory=dict)
    scheduled_rank_env: Mapping[str, str] = field(default_factory=dict)
    preload: Sequence[str] = ()
    preload_late: Sequence[str] = ()
    import_once: Sequence[str] = ()
    recognise: Sequence[str] = ()
    recognise_files: Sequence[str] = ()
    priority: int = 0

    @property
    def states_checkpoints(self) -> bool:
        return self.checkpoints is not Dialect.checkpoints

    @property
    def takes_overrides(self) -> bool:
        return self.overrides not in ("", "none")

    @property
    def overrides_are_flags(self) -> bool:
        return self.overrides in ("flags", "equals")

    @property
    def is_for_hydra(self) -> bool:
        return self.overrides == "hydra" or (self.reader == "hydra" and self.overrides == "assignments")

    def spelling(self, thing: str) -> Spelling:
        """The flag and the config key for something that mimtrain can pass to the script."""
        spellings = {
            "config": Spelling(self.config),
            "checkpoint": Spelling(self.checkpoint, self.checkpoint_key),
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
        if key == "printed_metrics":
            _check_has_named_groups(path, text)
        if key not in REGULAR_EXPRESSIONS:
            _check_placeholders(path, key, text)
        if key.endswith(("checkpoints", "scalars")) and not _is_pattern(Path(text)):
            raise Refusal(
                f"{path}: `{key}` has the pattern {text!r}.",
                'Write patterns from the work dir, like "**/*.pt".',
            )


def _check_has_named_groups(path: Path, pattern: str) -> None:
    example = r"Name each number, like 'acc (?P<val_acc>\S+)'."
    try:
        groups = re.compile(pattern).groupindex
    except re.error as error:
        raise Refusal(
            f"{path}: `printed_metrics` has a pattern that does not compile: {error}.", example
        ) from None
    if not groups:
        raise Refusal(f"{path}: `printed_metrics` has a pattern with no named group.", example)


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
    known = ["work_dir"] if key == "work_dir_overrides" else PLACEHOLDERS
    for name in re.findall(r"\{(\w+)\}", text):
        if name not in known:
            hint = did_you_mean(name, known, f"Known: {', '.join(known)}.")
            raise Refusal(f"{path}: `{key}` has an unknown placeholder {{{name}}}.", hint)


def _is_pattern(path: Path) -> bool:
    stars_stand_alone = all(part == "**" or "**" not in part for part in path.parts)
    return bool(path.parts) and stars_stand_alone and not path.is_absolute()


def _own_keys(path: Path) -> dict[str, Any]:
    stated = {}
    settings = []
    if path.name == PROJECT_FILE:
        settings = [name for name, option in OPTIONS.items() if option.setting]
    for written, value in read_toml(path, source_path(path)).items():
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
    return {**_with_base(read_toml(path), path), "name": name.lower()}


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


@functools.lru_cache(maxsize=None)
def _built_ins() -> list[dict[str, Any]]:
    return sorted((_named(name, "") for name in built_in_names()), key=lambda keys: keys.get("priority", 0))


def _matches(keys: Mapping[str, Any], source: str) -> bool:
    return all(re.search(pattern, source) for pattern in keys["recognise"])


def recognised(source: str, folders: Sequence[Path], wider_source: Callable[[], str]) -> list[dict[str, Any]]:
    """The dialect of the codebase itself, or else those of its frameworks, the one that counts most first.

    A framework may show only in the script's own modules, whose text `wider_source` gives.
    """
    for keys in _built_ins():
        has_file = any(
            (folder / file).exists() for file in keys.get("recognise_files", ()) for folder in folders
        )
        if not keys.get("priority") and (has_file or _matches(keys, source)):
            return [keys]
    frameworks = [keys for keys in _built_ins() if keys.get("priority")]
    parsers = [keys for keys in frameworks if "reader" in keys]
    parser = [keys for keys in parsers if _matches(keys, source)]
    if not parser and not re.search(r"\badd_argument\(|\bclick\.", source):
        parser = [keys for keys in parsers if _matches(keys, wider_source())]
    others = [keys for keys in frameworks if keys not in parsers and _matches(keys, wider_source())]
    return [*parser[:1], *others]
