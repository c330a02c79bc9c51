"""Profiles a block of itself, and holds the result against its own clock. Usage: SCENARIO FOLDER"""
import os
import sys
import time

import stepscope


def save_checkpoint():
    time.sleep(0.08)


def train(count):
    walls = []
    for index in range(count):
        start = time.monotonic_ns()
        with stepscope.step("batch", shard=index % 3):
            time.sleep(0.01)
            if index % 10 == 9:
                save_checkpoint()
        walls.append(time.monotonic_ns() - start)
    return walls


def steps(folder):
    train(3)
    with stepscope.profile(f"{folder}/block.steps") as result:
        walls = train(60)
    train(3)
    assert [step.attributes["shard"] for step in result.steps] == [i % 3 for i in range(60)]
    for step, wall in zip(result.steps, walls):
        assert (90e6 if step.index % 10 == 9 else 10e6) <= step.wall_ns <= wall, (step, wall)
    assert any(one.period == 10 and "save_checkpoint" in one.text for one in result.findings)
    assert "save_checkpoint" in str(result)
    assert stepscope.read(f"{folder}/block.steps").steps == result.steps


def dataframe(folder):
    with stepscope.profile() as result:
        walls = train(20)
    frame = result.to_dataframe()
    assert list(frame["shard"]) == [index % 3 for index in range(20)]
    assert (frame["wall_ns"] <= walls).all()
    assert (frame["cpu_ns"] + frame["run_queue_ns"] + frame["blocked_ns"] == frame["wall_ns"]).all()
    assert set(frame.nlargest(2, "reason_sleep_ns")["index"]) == {9, 19}


def exception(folder):
    try:
        with stepscope.profile() as result:
            train(5)
            raise KeyError("mine")
    except KeyError:
        assert len(result.steps) == 5
    else:
        sys.exit("the exception was lost")
    try:
        os.wait()
    except ChildProcessError:
        return
    sys.exit("the profiler has left a child")


def mistakes(folder):
    for attempt, words in [(lambda: stepscope.read(__file__), "not a"),
                           (stepscope.profile(f"{folder}/none/a.steps").__enter__, "cannot write"),
                           (stepscope.profile(folder).__enter__, "ordinary file"),
                           (stepscope.profile(options=["-o", "a"]).__enter__, "use `output`"),
                           (stepscope.profile(hz=-1).__enter__, "--hz")]:
        try:
            attempt()
        except stepscope.ProfilerError as error:
            assert words in str(error), error
        else:
            sys.exit(f"nothing said {words}")


globals()[sys.argv[1]](sys.argv[2])
