"""Finds the stepscope command."""

from __future__ import annotations

import os
import shutil
from pathlib import Path


class ProfilerError(RuntimeError):
    """The stepscope command has failed. The text is its own message."""


def find_command() -> str:
    """The one that came in the same wheel, whether or not its environment is active."""
    # The package is in PREFIX/lib/python3.X/site-packages, and the command in PREFIX/bin.
    for prefix in list(Path(__file__).absolute().parents)[1:5]:
        command = prefix / "bin" / "stepscope"
        if (prefix / "libexec" / "stepscope").is_dir() and os.access(command, os.X_OK):
            return str(command)
    found = shutil.which("stepscope")
    if found is None:
        raise ProfilerError("there is no stepscope in PATH; install the wheel, which has it")
    return found
