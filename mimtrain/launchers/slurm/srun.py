"""The Slurm launcher."""

from __future__ import annotations

import os
import re
from typing import Mapping

from ...codebase.program import Program
from ...diagnosis.evidence import Evidence
from ...errors import Refusal
from ...model.options import Request
from ...model.verdict import Verdict
from ...rank.identity import LOOPBACK
from ...rank.messages import OnFailure, Route
from ..base import Command, Launcher, Placement, Process, RankSpec, numbered
from . import client, endings
from .batch import warning_seconds
from .layout import lay_out
from .sbatch import Sbatch, ask_why_it_ended

CHANGES_OUTPUT = re.compile(r"-[loeu]|--(lab|out|err|unb|pty)")


class Srun(Launcher):
    name = "slurm"
    program = "srun"
    convention = "slurm"
    queue = Sbatch()

    def __init__(self, request: Request, program: Program) -> None:
        super().__init__(request, program)
        self.is_batch = request.detach or request.verb.is_sweep
        self.in_allocation = "SLURM_JOB_ID" in os.environ and not self.is_batch

    def place(self) -> Placement:
        request = self.request
        if request.devices:
            raise Refusal(
                "--devices does not work under Slurm, which chooses them.", "Ask for a number with --gpus."
            )
        if re.search(r"--export[= ](?!ALL\b)", " ".join(request.srun_args)):
            raise Refusal(
                "srun's --export would keep the ranks' variables from them.",
                "Write it as --export=ALL,NAME=VALUE.",
            )
        one_process = self.dialect.ranks == "script"
        layout = lay_out(request, one_process, lambda: client.largest_node(request.partition))
        master_addr = request.master_addr
        if not master_addr and layout.nodes == 1:
            master_addr = LOOPBACK
        return Placement(
            layout.ranks,
            layout.nodes,
            gpus=layout.gpus,
            on_cpu=layout.gpus == 0,
            narrowed=layout.gpus == 0,
            master_addr=master_addr,
            is_remote=True,
        )

    def rank_variables(self, place: Placement) -> Mapping[str, str]:
        return {"CUDA_VISIBLE_DEVICES": ""} if place.on_cpu else {}  # Slurm unsets it, which shows every GPU

    def _gres(self, place: Placement) -> str | None:
        request = self.request
        # Inside an allocation that has no GPUs, asking for the default one would fail.
        takes_what_is_there = self.in_allocation and request.gpus is None and not request.gpus_per_node
        if takes_what_is_there or not place.gpus:
            return None
        kind = f"{request.gpu_type}:" if request.gpu_type else ""
        return f"gpu:{kind}{place.gpus // place.nodes}"

    def _resource_flags(self, place: Placement, job_name: str) -> list[str]:
        request = self.request
        flags = {
            "job-name": job_name,
            "nodes": place.nodes,
            "ntasks": place.ranks,
            "ntasks-per-node": place.ranks_per_node,
            "cpus-per-task": request.cpus_per_task,
            "gres": self._gres(place),
        }
        if not self.in_allocation:
            flags.update(partition=request.partition, time=request.time, account=request.account)
            flags.update(qos=request.qos, mem=request.mem, constraint=request.constraint)
        return [f"--{name}={value}" for name, value in flags.items() if value is not None]

    def batch_flags(self, place: Placement, job_name: str) -> list[str]:
        flags = [*self._resource_flags(place, job_name), "--requeue", "--export=ALL"]
        flags.append(f"--signal=B:USR1@{warning_seconds(self.request)}")
        # The script opens its own log: Slurm would read % and \ in the path as patterns.
        flags += ["--output=/dev/null", "--open-mode=append"]
        return [*flags, *self.request.sbatch_args]

    def check(self, place: Placement, job_name: str) -> None:
        client.require("sbatch" if self.is_batch else "srun")
        if self.in_allocation or self.request.no_check:
            return
        if self.is_batch:
            client.check_grantable("sbatch", self.batch_flags(place, job_name))
        elif place.nodes > 1 or self.request.time:  # srun refuses any other impossible request by itself
            client.check_grantable("srun", [*self._resource_flags(place, job_name), *self.request.srun_args])

    def command(self, spec: RankSpec) -> Command:
        argv = [
            "srun",
            *self._resource_flags(spec.place, spec.job_name),
            "--kill-on-bad-exit=1",
            "--export=ALL",
        ]
        if self.in_allocation:
            argv.append("--overlap")  # or a step beside another one waits in silence
        argv += [*self.request.srun_args, *spec.keeper, "--from=slurm", *spec.script]
        route = Route.PLAIN if any(map(CHANGES_OUTPUT.match, self.request.srun_args)) else Route.FOLD
        return Command([Process(argv)], numbered(spec.place.ranks), on_failure=OnFailure.WAIT, route=route)

    def job_id(self, evidence: Evidence) -> str | None:
        for report in evidence.reports.values():
            if report.job:
                return report.job
        queued = re.search(r"job (\d+) (queued|has been allocated)", evidence.launcher_output)
        return queued[1] if queued else None

    def cancel(self, job: str) -> bool:
        return not self.in_allocation and client.cancel([job])

    def explain(self, evidence: Evidence) -> Verdict | None:
        name = ask_why_it_ended(evidence)
        if name:
            return endings.cut_short(evidence.job, name)
        if any(report.has_keeper for report in evidence.reports.values()):
            return None
        return endings.refusal_in(evidence.launcher_output)
