"""Fills in what no dialect has stated, from the script's own argparse calls. It never guesses."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, Collection

from .dialect import Dialect
from .script import REMAINDER, Flag, Script

USUAL_FLAGS = {
    "config": "--config --cfg --config-file --cfg-file --config-path --cfg-path -opt --conf",
    "checkpoint": "--checkpoint --ckpt --checkpoint-path --ckpt-path",
    "work_dir": "--work-dir --workdir --output-dir --out-dir --outdir --save-dir --exp-dir --run-dir",
    "seed": "--seed --random-seed --manual-seed",
    "port": "--port --master-port --dist-port",
    "resume": "--resume-from --resume-from-checkpoint --resume --resume-path --auto-resume",
    "local_rank": "--local-rank",
}
OVERRIDE_FLAGS = "--cfg-options --opts --set --override --overrides --options"
POSITIONALS = {
    "config": r"(config|cfg|conf)([-_]?(file|path|name))?",
    "checkpoint": r"(checkpoint|ckpt)([-_]?(file|path))?",
}


def declared(script: Script, flags: str) -> str:
    """The first of these that the script declares, with dashes or underscores."""
    for flag in flags.split():
        underscored = re.sub(r"(?<=\w)-", "_", flag)
        for spelling in (flag, underscored):
            if script.flag(spelling):
                return spelling
    return ""


def _overrides_flag(script: Script, name: str) -> Flag | None:
    if name:
        return script.flag(name)
    for flag in script.positionals:
        if flag.arity in ("*", REMAINDER) and flag.names[0].startswith(("opt", "overrid")):
            return flag
    return None


def _overrides_style(script: Script, flag: Flag, name: str) -> str:
    """Empty where the source does not tell `KEY=VALUE` from `KEY VALUE`."""
    described = f"{flag.keywords.get('help')} {flag.keywords.get('metavar')}"
    if re.search(r"\w[:/]\w+=", described):
        return ""  # a dotted key would be set beside the nested one, to no effect
    if name == "--cfg-options" or re.search(r"\w=\w", described):
        return _assigning_style(flag)
    if "merge_from_list" in script.text or re.search(r"(?i)key\W+value", described):
        return "pairs"
    if re.search(r"""DictAction|from_dotlist|(split|partition)\(['"]=""", script.text):
        return _assigning_style(flag)
    return ""


def _assigning_style(flag: Flag) -> str:
    if flag.is_positional:
        return "assignments"
    if flag.keywords.get("action") == "append":
        return "repeated"
    return "flag"


def _overrides(script: Script) -> dict[str, str]:
    name = declared(script, OVERRIDE_FLAGS)
    flag = _overrides_flag(script, name)
    if not flag:
        return {}
    style = _overrides_style(script, flag, name)
    if not style:
        return {}
    return {"overrides": style, "overrides_flag": name}


def _port_is_for_ranks(script: Script) -> bool:
    """And not for a dashboard or a server."""
    if re.search(r"(MASTER_PORT|tcp://|init_method|dist).*\bport\b", script.text):
        return True
    described = " ".join(str(flag.keywords.get("help")) for flag in script.flags if "--port" in flag.names)
    return bool(re.search(r"(?i)dist|master|rendezvous|ddp|rank", described))


def _local_rank_is_fallback(script: Script) -> bool:
    """Whether the flag's only use is to fill in LOCAL_RANK."""
    if not re.search(r"""LOCAL_RANK['"]\] *= *str\(\w+\.local_rank\)""", script.text):
        return False
    return len(re.findall(r"\.local_rank\b", script.text)) == 1


def _described_as_folder(script: Script) -> str:
    """`--output` may as well be a file, so its help must tell."""
    name = declared(script, "--output --out")
    flag = script.flag(name)
    return (
        name if flag and re.search(r"(?i)\b(folder|dir|directory)\b", str(flag.keywords.get("help"))) else ""
    )


def _rank_args(script: Script) -> list[str]:
    rank = script.flag("--rank")
    world_size = declared(script, "--world-size")
    if not rank or not world_size:
        return []
    if rank.keywords.get("default") not in (None, 0, -1):
        return []  # the rank of a matrix
    if re.search(r"""['"]RANK['"]""", script.text):
        return []  # it reads the variable
    return ["--rank={rank}", world_size + "={world_size}"]


def complete(dialect: Dialect, script: Script, stated: Collection[str] = ()) -> Dialect:
    """The dialect, with its empty keys filled in where the script shows them."""
    found: dict[str, Any] = {key: declared(script, flags) for key, flags in USUAL_FLAGS.items()}
    for key, pattern in POSITIONALS.items():
        if any(re.fullmatch(pattern, flag.names[0], re.IGNORECASE) for flag in script.positionals):
            found[key] = "positional"
    found["work_dir"] = found["work_dir"] or _described_as_folder(script)
    resume = script.flag(found["resume"])
    if "resume_key" in stated and not (resume and resume.arity == 0):
        del found["resume"]
    if _local_rank_is_fallback(script):
        del found["local_rank"]
    if found["port"] == "--port" and not _port_is_for_ranks(script):
        del found["port"]
    if not dialect.overrides:
        found.update(_overrides(script))
    elif dialect.overrides in ("flag", "repeated"):
        found["overrides_flag"] = declared(script, OVERRIDE_FLAGS) or "--cfg-options"
    found["rank_args"] = _rank_args(script)
    unstated = {key: value for key, value in found.items() if value and not getattr(dialect, key)}
    return replace(dialect, **unstated)


def starts_own_ranks(script: Script) -> bool:
    """Whether it spawns a process for each GPU, and takes no rank from a launcher."""
    if not re.search(r"\b(mp|multiprocessing)\.spawn\(", script.text):
        return False
    if re.search(r"RANK\b|WORLD_SIZE", script.text):
        return False
    return "device_count()" in script.text or script.flag("--gpus") is not None
