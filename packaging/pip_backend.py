"""Lets pip build the wheel from a checkout or a git URL (PEP 517)."""

import os
import shutil
import subprocess
from pathlib import Path


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    # pip hides the system's Python packages behind these, and the build uses some.
    environment = {name: value for name, value in os.environ.items()
                   if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    try:
        subprocess.run(["./dev", "bundle"], env=environment, check=True)
    finally:
        # pip deletes its checkout, and Bazel would keep a server and a gigabyte for it.
        if shutil.which("bazel") and Path.cwd().name.startswith("pip-"):
            subprocess.run(["bazel", "clean", "--expunge"], env=environment, check=False)
    (wheel,) = Path("out").glob("stepscope-*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name
