"""Profiles a block of the program's own code."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import IO, Any, Iterator, Sequence

from . import _marks
from ._command import ProfilerError, find_command
from ._recording import Finding, RecordedStep, Recording, read

# A child of the program would be recorded with it, and would upset its own waits for children. So
# the shell leaves an orphan, which prints its PID, waits for a line, starts the profiler, and
# prints that one's PID and at last its exit status.
_ORPHAN = """exec 3<&0
(read -r _ <&3 || exit; "$@" >&2 3<&- & echo $!; wait $!; echo $?) &
echo $!"""
_POLL_SECONDS = 0.005


class Profile:
    """What `profile()` gives. It has its data once the block has ended."""

    def __init__(self) -> None:
        self._recording: Recording | None = None
        self._report = ""

    @property
    def recording(self) -> Recording:
        if self._recording is None:
            raise ProfilerError("the profile has no data until its with block has ended")
        return self._recording

    @property
    def steps(self) -> list[RecordedStep]:
        return self.recording.steps

    @property
    def findings(self) -> list[Finding]:
        return self.recording.findings

    def to_dataframe(self, all_series: bool = False) -> Any:
        return self.recording.to_dataframe(all_series)

    def __str__(self) -> str:
        """The report that `stepscope attach` prints."""
        return self._report


class _Attachment:
    def __init__(self, arguments: list[str], errors: IO[bytes]) -> None:
        # In a session of its own, it does not get the terminal's Ctrl-C.
        shell = subprocess.Popen(["/bin/sh", "-c", _ORPHAN, "sh", find_command(), *arguments],
                                 stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors,
                                 bufsize=0, start_new_session=True)
        assert shell.stdin is not None and shell.stdout is not None
        self._lines = shell.stdout
        with shell.stdin:
            _marks.allow_tracer(int(self._lines.readline()))
            shell.wait()
            shell.stdin.write(b"\n")
        self._pid = int(self._lines.readline())

    def has_ended(self, wait_seconds: float = 0) -> bool:
        poll = select.poll()
        poll.register(self._lines, select.POLLIN)
        return bool(poll.poll(1000 * wait_seconds))

    def end(self) -> bool:
        """Waits for the recording to be whole, and returns whether it has succeeded."""
        if not self.has_ended():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGTERM)
        with self._lines:
            status = self._lines.readline()
        _marks.allow_tracer(0)
        return status == b"0\n"


def _has_begun(recording: Path) -> bool:
    return recording.exists() and recording.stat().st_size > 0


@contextlib.contextmanager
def profile(output: str | os.PathLike[str] | None = None, *, step: str | None = None,
            loop: str | None = None, hz: int | None = None,
            options: Sequence[str] = ()) -> Iterator[Profile]:
    """Records this process and its children while the block runs.

    `output` keeps the recording. `step`, `loop` and `hz` are the options of `stepscope attach`, and
    `options` may have any others. An exception from the block passes through, and the profile is
    filled in all the same.
    """
    owner = os.getpid()
    result = Profile()
    target = None if output is None else Path(output).absolute()
    if target is not None and (
            target.exists() and not target.is_file() or not os.access(target.parent, os.W_OK)):
        raise ProfilerError(
            f"cannot write {target}; give an ordinary file in a folder that you may write to")
    if any(word.startswith(("-o", "--output", "--background", "--node")) for word in options):
        raise ProfilerError("options may not say where the recording goes; use `output`")
    given = {"step": step, "loop": loop, "hz": hz}
    arguments = [f"--{name}={value}" for name, value in given.items() if value is not None]
    folder = Path(tempfile.mkdtemp(prefix="stepscope-"))
    recording, log = folder / "run.steps", folder / "errors"
    with log.open("wb") as errors:
        attachment = _Attachment(
            ["attach", str(owner), "-q", "-o", str(recording), *arguments, *options], errors)
    block_has_failed = True
    try:
        while not _has_begun(recording) and not attachment.has_ended(_POLL_SECONDS):
            pass
        if not _has_begun(recording):
            raise ProfilerError(log.read_text(errors="replace").strip())
        _marks.forget()
        yield result
        block_has_failed = False
    finally:
        # A forked child may leave the block too.
        if os.getpid() == owner:
            has_succeeded = attachment.end()
            message = log.read_text(errors="replace").strip()
            has_data = _has_begun(recording)
            if has_data:
                _fill(result, recording, target if has_succeeded else None)
            shutil.rmtree(folder)
            if not has_succeeded and not block_has_failed:
                raise ProfilerError(message)
            if message and has_data:
                warnings.warn(message, stacklevel=3)


def _fill(result: Profile, recording: Path, target: Path | None) -> None:
    if target is not None:
        recording = Path(shutil.move(recording, target))
    result._recording = read(recording)
    result._report = subprocess.run([find_command(), "report", str(recording)], check=False,
                                    capture_output=True, encoding="utf-8").stdout
