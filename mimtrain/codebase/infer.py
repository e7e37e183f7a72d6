"""Fills in what no dialect has stated, from the script's own argparse calls. It never guesses."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from .dialect import Dialect
from .script import REMAINDER, Script

USUAL_FLAGS = {
    "config": "--config --cfg --config-file --cfg-file --config-path --cfg-path -opt --conf",
    "checkpoint": "--checkpoint --ckpt --checkpoint-path --ckpt-path",
    "work_dir": "--work-dir --workdir --output-dir --out-dir --outdir --save-dir --exp-dir --run-dir",
    "seed": "--seed --random-seed --manual-seed",
    "port": "--port --master-port --dist-port",
    "resume": "--resume-from --resume --resume-from-checkpoint --resume-path",
    "local_rank": "--local-rank",
}
OVERRIDE_FLAGS = "--cfg-options --opts --set --override --overrides --options --force-yml"
POSITIONALS = {
    "config": r"(config|cfg|conf)([-_]?(file|path|name))?",
    "checkpoint": r"(checkpoint|ckpt)([-_]?(file|path))?",
}


def declared(script: Script, flags: str) -> str:
    """The first of these that the script declares, with dashes or underscores."""
    for flag in flags.split():
        for spelling in (flag, flag[:2] + flag[2:].replace("-", "_")):
            if script.flag(spelling):
                return spelling
    return ""


def _overrides(script: Script) -> dict[str, str]:
    name = declared(script, OVERRIDE_FLAGS)
    lists = [flag for flag in script.positionals if flag.arity in ("*", REMAINDER)]
    flag = script.flag(name) or next((flag for flag in lists if re.match("opt|overrid", flag.names[0])), None)
    if not flag:
        return {}
    described = f"{flag.keywords.get('help')} {flag.keywords.get('metavar')}"
    if name == "--cfg-options" or re.search(r"\w=\w", described):
        assigns = True
    elif "merge_from_list" in script.text or re.search(r"(?i)key\W+value", described):
        assigns = False
    elif re.search(r"""DictAction|from_dotlist|(split|partition)\(['"]=""", script.text):
        assigns = True
    else:
        return {}
    if not assigns:
        return {"overrides": "pairs", "overrides_flag": name}
    style = "assignments" if not name else "repeated" if flag.keywords.get("action") == "append" else "flag"
    return {"overrides": style, "overrides_flag": name}


def _port_is_for_ranks(script: Script) -> bool:
    """And not for a dashboard or a server."""
    described = " ".join(str(flag.keywords.get("help")) for flag in script.flags if "--port" in flag.names)
    used = re.search(r"(MASTER_PORT|tcp://|init_method|dist).*\bport\b", script.text)
    return bool(used or re.search(r"(?i)dist|master|rendezvous|ddp|rank", described))


def complete(dialect: Dialect, script: Script) -> Dialect:
    found: dict[str, Any] = {key: declared(script, flags) for key, flags in USUAL_FLAGS.items()}
    for key, pattern in POSITIONALS.items():
        if any(re.fullmatch(pattern, flag.names[0], re.IGNORECASE) for flag in script.positionals):
            found[key] = "positional"
    is_fallback = re.search(r"""LOCAL_RANK['"]\] *= *str\(\w+\.local_rank\)""", script.text)
    if is_fallback and len(re.findall(r"\.local_rank\b", script.text)) == 1:
        found["local_rank"] = ""
    if found["port"] == "--port" and not _port_is_for_ranks(script):
        found["port"] = ""
    if not dialect.overrides:
        found.update(_overrides(script))
    elif dialect.overrides in ("flag", "repeated"):
        found["overrides_flag"] = declared(script, OVERRIDE_FLAGS) or "--cfg-options"
    rank = script.flag("--rank")  # with another default, it is a matrix's
    if (
        rank
        and rank.keywords.get("default") in (None, 0, -1)
        and not re.search(r"""['"]RANK['"]""", script.text)
    ):
        world = declared(script, "--world-size")
        found["rank_args"] = ["--rank={rank}", f"{world}={{world_size}}"] if world else []
    return replace(
        dialect, **{key: value for key, value in found.items() if value and not getattr(dialect, key)}
    )


def starts_own_ranks(script: Script) -> bool:
    spawns = re.search(r"\b(mp|multiprocessing)\.spawn\(", script.text)
    counts = "device_count()" in script.text or script.flag("--gpus")
    return bool(spawns and counts and not re.search(r"RANK\b|WORLD_SIZE", script.text))
