"""The command lines."""

from vivid_exp.cli.program import main

__all__ = ["main"]
