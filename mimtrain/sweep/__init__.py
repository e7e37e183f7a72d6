"""Repeats and grids: each trial is one more job through the same path."""
