"""Named steps for the stepscope profiler, profiles of a block of code, and a reader of recordings.

    with stepscope.step("build_image", key=key) as step:
        step.add("bytes", size)

    with stepscope.profile() as result:
        train()
    print(result)

    steps = stepscope.read("run.steps").to_dataframe()

While no profiler records the process, a step reads the clock twice and does nothing else.
"""

from ._command import ProfilerError
from ._marks import is_recording
from ._profile import Profile, profile
from ._recording import Finding, FunctionTime, RecordedStep, Recording, read
from ._steps import Step, current_step, step

__all__ = ["Finding", "FunctionTime", "Profile", "ProfilerError", "RecordedStep", "Recording",
           "Step", "current_step", "is_recording", "profile", "read", "step"]
