"""Options typed once: a MIMTRAIN_* variable, then the project's mimtrain.toml, then the user's file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from .codebase.dialect import KEYS as DIALECT_KEYS
from .errors import Refusal, did_you_mean
from .folders import config_folder
from .model.options import OPTIONS, Request, check_options
from .model.verbs import Verb
from .notes import note
from .tomlfile import PROJECT_FILE, may_obey, read_toml

SETTINGS = {name: option for name, option in OPTIONS.items() if option.setting}


class Setting(NamedTuple):
    value: Any
    source: str


def user_file() -> Path:
    return config_folder() / PROJECT_FILE


def project_file(folder: Path) -> Path | None:
    for parent in [folder, *folder.parents]:
        if os.path.isfile(parent / PROJECT_FILE) and may_obey(parent / PROJECT_FILE, folder):
            return parent / PROJECT_FILE
        if os.path.exists(parent / ".git") or str(parent) == os.path.expanduser("~"):
            break
    return None


def _from_file(path: Path, is_project: bool) -> Iterator[tuple[str, Setting]]:
    allowed = [*SETTINGS, *DIALECT_KEYS] if is_project else list(SETTINGS)
    for key, value in read_toml(path).items():
        name = key.replace("-", "_")
        if name not in allowed:
            raise Refusal(
                f"{path}: unknown key `{key}`.", did_you_mean(name, allowed, "See docs/settings.md.")
            )
        if name == "yes" and is_project:
            raise Refusal(
                f"{path}: `yes` cannot be set in a project, since it installs packages.",
                "Remove the line, and pass --yes when you mean it.",
            )
        if name in SETTINGS:
            yield (
                name,
                Setting(SETTINGS[name].checked(value, f"{path}: `{key}`", "Correct that line."), str(path)),
            )


def load_settings(folder: Path) -> dict[str, Setting]:
    found: dict[str, Setting] = {}
    user, project = user_file(), project_file(folder)
    if os.path.isfile(user):
        found.update(_from_file(user, is_project=False))
    if project and project != user:
        found.update(_from_file(project, is_project=True))
    for name, option in SETTINGS.items():
        variable = f"MIMTRAIN_{name.upper()}"
        if os.environ.get(variable):
            found[name] = Setting(
                option.checked(os.environ[variable], variable, "Correct or unset it."), variable
            )
    return found


def script_words(args: Sequence[object]) -> list[str]:
    if not isinstance(args, (list, tuple)):
        raise Refusal(f"other_args must be a list, not {args!r}.", "Write it like ['--seed', '1'].")
    return [_word(word) for word in args]


def _word(value: object) -> str:
    if "\0" in str(value):
        raise Refusal("An argument holds a NUL character, which no command can take.", "Remove it.")
    return str(value)


def make_request(
    verb: str, package: object, config: object, args: Sequence[object], options: Mapping[str, Any]
) -> Request:
    typed = check_options(verb, options)
    settings = {
        name: found for name, found in load_settings(Path.cwd()).items() if verb in OPTIONS[name].verbs
    }
    if "devices" in typed:
        settings.pop("gpus", None)
    asks_for_slurm = typed.get("launcher") == "slurm" or any(OPTIONS[name].only == "slurm" for name in typed)
    if ("devices" in typed or Verb(verb).names_tool) and not asks_for_slurm:
        settings.pop("partition", None)  # these are meant for this machine
        if "launcher" in settings and settings["launcher"].value == "slurm":
            del settings["launcher"]
    launcher_is_stated = "launcher" in typed or "launcher" in settings
    if "partition" in settings and "partition" not in typed and not launcher_is_stated:
        partition, source = settings["partition"]
        note(f"partition {partition} (from {source}); `-l none` runs here")
    words = script_words(args)
    values = {**{name: setting.value for name, setting in settings.items()}, **typed}
    return Request(
        Verb(verb),
        _word(package),
        _word(config) if config else None,
        words,
        os.getcwd(),
        list(typed),
        **values,
    )
