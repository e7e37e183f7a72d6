"""Carrying out a job: attempts, signals, restarts, batch jobs and the verdict."""
