"""The Slurm launcher."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Mapping

from ...codebase.program import Program
from ...devices import accelerator
from ...diagnosis.evidence import Evidence
from ...errors import Refusal
from ...model.options import Request
from ...model.verdict import Verdict
from ...notes import note
from ...rank.identity import LOOPBACK
from ...rank.messages import OnFailure, Route
from ..base import Command, Launcher, Placement, Process, RankSpec, numbered
from . import client, endings
from .allocation import current_allocation, filling, wants_new_job
from .batch import warning_seconds
from .layout import Layout, lay_out, usable_gpus
from .sbatch import Sbatch, ask_why_it_ended
from .site import SiteFlag, joined, read_site

CHANGES_OUTPUT = re.compile(r"-[loeu]|--(lab|out|err|unb|pty)")


class Srun(Launcher):
    name = "slurm"
    program = "srun"
    convention = "slurm"
    queue = Sbatch()

    def __init__(self, request: Request, program: Program) -> None:
        self.is_batch = request.detach or request.verb.is_sweep
        request, self.site = read_site(request, self.is_batch or request.is_batch_job)
        self.allocation = None if self.is_batch else current_allocation()
        if self.allocation and not request.is_batch_job:
            if wants_new_job(request, self.site, self.allocation):
                note(f"this needs a new job, and is not a step of job {os.environ['SLURM_JOB_ID']}")
                self.allocation = None
            else:
                request = filling(request, self.allocation, program.dialect.ranks == "script")
        super().__init__(request, program)

    @classmethod
    def for_torchrun_counts(cls, request: Request, each: int) -> Request:
        nodes = request.nnodes or 1
        if request.gpus is None:
            return replace(request, nnodes=nodes, gpus=nodes * each)
        return replace(request, nnodes=nodes, nproc=nodes * each)

    def _layout(self) -> Layout:
        request, allocation = self.request, self.allocation
        one_process = self.dialect.ranks == "script"
        if not allocation:
            return lay_out(request, one_process, self._node_sizes)
        fixed = allocation.nodes if request.is_batch_job else None
        return lay_out(request, one_process, lambda: [allocation.gpus_per_node] * allocation.nodes, fixed)

    def _node_sizes(self) -> list[int]:
        return [
            usable_gpus(node.gres, self.request.gpu_type) for node in client.nodes_of(self.request.partition)
        ]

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
        layout = self._layout()
        master_addr = request.master_addr
        if not master_addr and layout.nodes > 1 and self.allocation and not request.is_batch_job:
            master_addr = os.environ.get("MASTER_ADDR")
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
            shares_host=request.is_batch_job and layout.nodes == 1,
        )

    def rank_variables(self, place: Placement) -> Mapping[str, str]:
        return accelerator().showing([]) if place.on_cpu else {}  # Slurm unsets it, which shows every GPU

    def leftovers(self) -> list[str]:
        of_outer_job = set() if self.allocation else set(os.environ) - set(client.outside_any_job())
        return sorted({*super().leftovers(), *of_outer_job})

    def _gres(self, place: Placement) -> str | None:
        request = self.request
        # Inside an allocation that has no GPUs, asking for the default one would fail.
        takes_what_is_there = self.allocation and request.gpus is None and not request.gpus_per_node
        if takes_what_is_there or not place.gpus:
            return None
        kind = f"{request.gpu_type}:" if request.gpu_type else ""
        return f"gpu:{kind}{place.gpus // place.nodes}"

    def _cpus_per_task(self, place: Placement) -> int:
        request, allocation = self.request, self.allocation
        if not allocation or request.is_batch_job or "cpus_per_task" in request.typed:
            return request.cpus_per_task
        share = max(1, allocation.cpus_per_node // place.ranks_per_node)
        return (allocation.cpus_per_task or share) if allocation.tasks == place.ranks else share

    def _resources(self, place: Placement, job_name: str) -> dict[str, object]:
        request = self.request
        flags: dict[str, object] = {
            "job-name": request.job_name or job_name,
            "nodes": place.nodes,
            "ntasks": place.ranks,
            "ntasks-per-node": place.ranks_per_node,
            "cpus-per-task": self._cpus_per_task(place),
            "gres": self._gres(place),
        }
        if not self.allocation:
            flags.update(partition=request.partition, time=request.time, account=request.account)
            flags.update(qos=request.qos, mem=request.mem, constraint=request.constraint)
        return flags

    def batch_flags(self, place: Placement, job_name: str) -> list[str]:
        flags = {**self._resources(place, job_name), "requeue": True, "export": "ALL"}
        flags["signal"] = f"B:USR1@{warning_seconds(self.request)}"
        # The script opens its own log: Slurm would read % and \ in the path as patterns.
        flags.update({"output": "/dev/null", "open-mode": "append"})
        return joined(flags, [flag for flag in self.site if flag.is_for_allocation])

    def _step_site_flags(self) -> list[SiteFlag]:
        if not self.allocation:
            return self.site
        may_be_typed = not self.request.is_batch_job
        return [
            flag
            for flag in self.site
            if flag.is_for_step or (may_be_typed and flag.option in self.request.typed)
        ]

    def _srun_flags(self, place: Placement, job_name: str) -> list[str]:
        flags = {**self._resources(place, job_name), "kill-on-bad-exit": 1, "export": "ALL"}
        if self.allocation:
            flags["overlap"] = True  # or a step beside another one waits in silence
        return joined(flags, self._step_site_flags())

    def check(self, place: Placement, job_name: str) -> None:
        client.require("sbatch" if self.is_batch else "srun")
        if self.allocation or self.request.no_check:
            return
        if self.is_batch:
            client.check_grantable(
                "sbatch", self.batch_flags(place, job_name), self.request.partition, place.nodes
            )
        elif place.nodes > 1 or self.request.time:  # srun refuses any other impossible request by itself
            client.check_grantable(
                "srun", self._srun_flags(place, job_name), self.request.partition, place.nodes
            )

    def command(self, spec: RankSpec) -> Command:
        argv = [
            "srun",
            *self._srun_flags(spec.place, spec.job_name),
            *spec.keeper,
            "--from=slurm",
            *spec.script,
        ]
        route = Route.PLAIN if any(map(CHANGES_OUTPUT.match, self.request.srun_args)) else Route.FOLD
        return Command([Process(argv)], numbered(spec.place.ranks), on_failure=OnFailure.WAIT, route=route)

    def job_id(self, evidence: Evidence) -> str | None:
        for report in evidence.reports.values():
            if report.job:
                return report.job
        queued = re.search(r"job (\d+) (queued|has been allocated)", evidence.launcher_output)
        return queued[1] if queued else None

    def cancel(self, job: str) -> bool:
        return not self.allocation and client.cancel([job])

    def explain(self, evidence: Evidence) -> Verdict | None:
        name = ask_why_it_ended(evidence)
        if name:
            return endings.cut_short(evidence.job, name)
        if any(report.has_keeper for report in evidence.reports.values()):
            return None
        return endings.refusal_in(evidence.launcher_output)
