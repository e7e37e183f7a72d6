"""Follows Hydra's defaults lists through a config folder."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping

from ..bounds import MOST_FILES, TooLarge, check_values
from ..config_file import ConfigFile, load_data, merged_values
from ..sources import read_source


class Composer:
    def __init__(self, folder: Path | None, overrides: Mapping[str, str]) -> None:
        self.folder = folder
        self.typed = {key.lstrip("+"): value for key, value in overrides.items()}
        self.added = [key.lstrip("+") for key in overrides if key.startswith("+")]
        self.replaced: dict[str, str] = {}  # by `override group: option` in some file
        self.chosen: dict[str, str] = {}
        self.contents = ConfigFile({})

    def groups_of(self, name: str) -> Mapping[str, str]:
        self.compose(name)
        return self.chosen

    def compose(self, name: str) -> ConfigFile:
        """Twice, since a late file may replace a group that came earlier."""
        with suppress(TooLarge, RecursionError):
            for _ in range(2):
                self.contents = ConfigFile({})
                self._add("", name, "")
                for group in self.added:
                    self._choose(group, None, group.replace("/", "."))
            return self.contents
        return ConfigFile()

    def _choose(self, group: str, default: object, package: str) -> None:
        if not self.folder or not (self.folder / group).is_dir():
            return
        option = self.typed.get(group, self.replaced.get(group, default))
        self.chosen[group] = str(option)
        for each in option if isinstance(option, list) else re.findall(r"[^\[\],\s]+", str(option)):
            self._add(group, str(each), package)

    def _add(self, group: str, name: str, package: str) -> None:
        if not self.folder:
            return
        stem = self.folder / group / re.sub(r"\.ya?ml$", "", name)
        path = next((path for path in (Path(f"{stem}.yaml"), Path(f"{stem}.yml")) if path.is_file()), None)
        if not path:
            return
        if len(self.contents.files) > MOST_FILES:
            raise TooLarge
        self.contents.files.append(path)
        try:
            values = load_data(path)
        except ValueError:
            return
        if not isinstance(values, dict):
            return
        check_values(values)
        header = re.match(rb"(?:\s*#.*\n)*?\s*# *@package +(\S+)", read_source(path))
        if header and header[1] != b"_group_":
            package = header[1].decode(errors="replace").replace("_global_", "").strip(".")
        defaults = values.pop("defaults", None)
        entries = defaults if isinstance(defaults, list) else []
        for entry in entries if "_self_" in entries else [*entries, "_self_"]:
            if entry == "_self_":
                self._merge(values, package)
            elif isinstance(entry, dict):
                for key, option in entry.items():
                    self._add_entry(group, str(key), option, package)
            else:
                self._add(*_split_entry(group, str(entry), package))

    def _add_entry(self, parent: str, key: str, option: Any, package: str) -> None:
        *keywords, target = key.split()
        relative, _, place = target.partition("@")
        group = relative[1:] if relative.startswith("/") else f"{parent}/{relative}".strip("/")
        if "override" in keywords:
            self.replaced[group] = option
            return
        inner = (place or relative.strip("/").replace("/", ".")).replace("_here_", "")
        self._choose(group, option, "" if inner == "_global_" else f"{package}.{inner}".strip("."))

    def _merge(self, values: object, package: str) -> None:
        for part in reversed(package.split(".") if package else []):
            values = {part: values}
        self.contents.values = merged_values(self.contents.values, values)


def _split_entry(parent: str, entry: str, package: str) -> tuple[str, str, str]:
    """A plain `folder/name` in a defaults list, as its group, its name and its package."""
    folder, _, name = entry.partition("@")[0].rpartition("/")
    group = folder.strip("/") if entry.startswith("/") else f"{parent}/{folder}".strip("/")
    return group, name, f"{package}.{folder.strip('/').replace('/', '.')}".strip(".")
