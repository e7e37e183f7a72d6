"""Slurm: srun for a run that we wait for, and sbatch for a detached one or a sweep."""

from .srun import Srun as LAUNCHER

__all__ = ["LAUNCHER"]
