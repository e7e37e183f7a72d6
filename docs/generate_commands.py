"""Prints docs/commands.md from the commands themselves."""

import inspect

import click

from mimtrain.cli import COMMANDS, main
from mimtrain.model.options import LAUNCHING, OPTIONS

HEAD = """# Commands

<!-- Generated: python docs/generate_commands.py > docs/commands.md -->

`mimtrain` and `python -m mimtrain` are the same program. Options marked * can also be
[settings](settings.md)."""


def table(options):
    rows = []
    for option in options:
        spelling = " ".join(filter(None, [", ".join(option.opts), option.metavar])).replace("|", "\\|")
        is_setting = option.name in OPTIONS and OPTIONS[option.name].setting
        rows.append(f"| `{spelling}`{' *' * is_setting} | {option.help} |")
    return "\n".join(["| Option | Meaning |", "| --- | --- |", *rows]) if rows else ""


def is_shared(option):
    return option.name in OPTIONS and OPTIONS[option.name].verbs == LAUNCHING


def sections():
    yield HEAD
    for name in COMMANDS:
        command = main.get_command(click.Context(main), name)
        words = [
            (param.name.upper() if param.required else f"[{param.name.upper()}]") + "..." * (param.nargs < 0)
            for param in command.params
            if isinstance(param, click.Argument)
        ]
        words += ["[LAUNCH OPTIONS] [SCRIPT ARGS]"] * (name in LAUNCHING)
        yield f"## {name}\n\n    {' '.join(['mimtrain', name, *words])}"
        text, _, verbatim = inspect.cleandoc(command.help).partition("\b\n")
        yield text.strip()
        yield "\n".join(f"    {line}" for line in verbatim.splitlines())
        options = [param for param in command.params if isinstance(param, click.Option)]
        yield table(option for option in options if not (name in LAUNCHING and is_shared(option)))
    yield f"## Launch options\n\nFor {', '.join(f'`{name}`' for name in LAUNCHING)}."
    yield table(filter(is_shared, main.get_command(click.Context(main), "train").params))


print("\n\n".join(filter(None, sections())))
