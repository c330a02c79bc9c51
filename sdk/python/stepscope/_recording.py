"""Reads recordings. docs/formats.md describes the fields."""

from __future__ import annotations

import json
import os
import subprocess
import warnings
from dataclasses import dataclass, fields
from typing import Any, Union

from ._command import ProfilerError, find_command

_Json = dict[str, Any]
AttributeValue = Union[str, int, float, bool]
_ATTRIBUTE_TYPES = {"text": str, "integer": int, "count": int, "number": float, "flag": bool}


@dataclass(frozen=True)
class FunctionTime:
    """A function's time in one step. `wall_ns` and `cpu_ns` include its callees."""

    name: str
    file: str
    line: int
    module: str
    wall_ns: int
    cpu_ns: int
    self_wall_ns: int
    self_cpu_ns: int


@dataclass(frozen=True)
class RecordedStep:
    """One step. Its CPU, run-queue and blocked times add up to `wall_ns`."""

    name: str
    index: int
    job_index: int | None
    outer_index: int | None
    pid: int
    tid: int
    rank: int | None
    start_unix_ns: int
    wall_ns: int
    cpu_ns: int
    run_queue_ns: int
    blocked_ns: int
    gil_wait_ns: int
    gc_ns: int
    #: "ok", "failed" or "unfinished".
    status: str
    #: Whether it was seen from its start to its end. Leave the others out of statistics.
    is_whole: bool
    #: How far `wall_ns` can be off. Zero for exact boundaries.
    boundary_error_ns: int
    resident_bytes: int
    memory_growth_bytes: int
    #: Wall time by reason, such as "cpu", "sleep" or "gil".
    reasons: dict[str, int]
    attributes: dict[str, AttributeValue]
    functions: list[FunctionTime]


@dataclass(frozen=True)
class Finding:
    #: Such as "slow_steps" or "hang".
    kind: str
    text: str
    advice: str
    series: str
    step_indexes: list[int]
    #: Every Nth step, or zero.
    period: int
    typical_ns: int
    extra_ns: int


@dataclass(frozen=True)
class Recording:
    command: list[str]
    duration_ns: int
    #: The name of the steps that the job's author would call its steps.
    main_series: str
    #: Those of the main series, in the order of their starts.
    steps: list[RecordedStep]
    #: Those of every series.
    all_steps: list[RecordedStep]
    #: Most important first.
    findings: list[Finding]
    notices: list[str]

    def __repr__(self) -> str:
        return (f"<Recording of {len(self.steps)} steps of {self.main_series!r}, "
                f"with {len(self.findings)} findings>")

    def to_dataframe(self, all_series: bool = False) -> Any:
        """A pandas.DataFrame with a row for each step, and a column for each field and attribute.

        It has no `functions`. Reasons are in columns such as "reason_sleep_ns". An attribute whose
        name is taken gets the prefix "attribute_".
        """
        pandas = __import__("pandas")
        plain = [one.name for one in fields(RecordedStep)
                 if one.name not in ("reasons", "attributes", "functions")]
        steps = self.all_steps if all_series else self.steps
        columns: dict[str, list[object]] = {
            name: [getattr(step, name) for step in steps] for name in plain}
        for reason in sorted({reason for step in steps for reason in step.reasons}):
            columns[f"reason_{reason}_ns"] = [step.reasons.get(reason, 0) for step in steps]
        for name in sorted({name for step in steps for name in step.attributes}):
            column = f"attribute_{name}" if name in columns else name
            columns[column] = [step.attributes.get(name) for step in steps]
        frame = pandas.DataFrame(columns)
        return frame.astype({name: "Int64" for name in ("job_index", "outer_index", "rank")})


def _word(constant: str) -> str:
    return constant.partition("_")[2].lower()


def _optional(value: str | int | None) -> int | None:
    return None if value is None else int(value)


def _function(time: _Json) -> FunctionTime:
    return FunctionTime(time["name"], time["file"], time["line"], time["module"],
                        int(time["wallNs"]), int(time["cpuNs"]),
                        int(time["selfWallNs"]), int(time["selfCpuNs"]))


def _step(step: _Json, run: _Json) -> RecordedStep:
    return RecordedStep(
        name=step["name"],
        index=int(step["index"]),
        job_index=_optional(step.get("jobIndex")),
        outer_index=_optional(step.get("outerIndex")),
        pid=step["pid"],
        tid=step["tid"],
        rank=step.get("rank", run.get("rank")),
        start_unix_ns=int(step["startUnixNs"]),
        wall_ns=int(step["wallNs"]),
        cpu_ns=int(step["cpuNs"]),
        run_queue_ns=int(step["runQueueNs"]),
        blocked_ns=int(step["blockedNs"]),
        gil_wait_ns=int(step["gilWaitNs"]),
        gc_ns=int(step["gcNs"]),
        status=_word(step["status"]),
        is_whole=not (step["status"] == "STATUS_UNFINISHED" or step["beganBeforeAttach"]
                      or (step["incomplete"] and step["boundary"] == "BOUNDARY_SAMPLED")),
        boundary_error_ns=int(step["boundaryErrorNs"]),
        resident_bytes=int(step["residentBytes"]),
        memory_growth_bytes=int(step["memoryGrowthBytes"]),
        reasons={_word(time["reason"]): int(time["wallNs"]) for time in step["reasons"]},
        attributes={one["name"]: convert(one[key]) for one in step["attributes"]
                    for key, convert in _ATTRIBUTE_TYPES.items() if key in one},
        functions=[_function(time) for time in step["functions"]],
    )


def _finding(finding: _Json) -> Finding:
    return Finding(_word(finding["kind"]), finding["text"], finding["advice"], finding["series"],
                   [int(index) for index in finding["stepIndexes"]], finding["period"],
                   int(finding["typicalNs"]), int(finding["extraNs"]))


def read(path: str | os.PathLike[str]) -> Recording:
    """Reads a file that `stepscope run -o` or `attach -o` wrote. It holds all steps in memory."""
    result = subprocess.run([find_command(), "report", "--json", "--", os.fspath(path)],
                            capture_output=True, encoding="utf-8", check=False)
    # In a program that ignores SIGCHLD, every status reads as 0.
    if result.returncode != 0 or not result.stdout:
        raise ProfilerError(result.stderr.strip())
    if result.stderr:
        warnings.warn(result.stderr.strip(), stacklevel=2)
    report = json.loads(result.stdout)
    steps = [_step(step, report["run"]) for step in report["steps"]]
    main_series = report["summary"]["mainSeries"]
    return Recording(
        command=report["run"]["command"],
        duration_ns=int(report["summary"]["durationNs"]),
        main_series=main_series,
        steps=[step for step in steps if step.name == main_series],
        all_steps=steps,
        findings=[_finding(finding) for finding in report["findings"]],
        notices=report["notices"],
    )
