load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "unit_test")

# Pure: no clock, thread, file or system call, so tests replay events into it.
cc_library(
    name = "timeline",
    srcs = [
        "await_stacks.cc",
        "hold_back.cc",
        "open_steps.h",
        "recent_samples.cc",
        "recent_samples.h",
        "step_account.cc",
        "step_account.h",
        "thread_tracks.cc",
        "thread_tracks.h",
        "timeline.cc",
        "track_clock.cc",
        "track_clock.h",
        "unwatched_time.cc",
        "window_cutter.cc",
        "window_cutter.h",
        "window_holder.cc",
        "work_tally.cc",
    ],
    hdrs = [
        "await_stacks.h",
        "hold_back.h",
        "timeline.h",
        "unwatched_time.h",
        "window_holder.h",
        "work_tally.h",
    ],
    visibility = ["//daemon:__pkg__"],
    deps = [
        "//model",
        "@system//:absl",
    ],
)

unit_test(
    name = "timeline_test",
    deps = [
        ":timeline",
        "//tests/support:stacks",
    ],
)

unit_test(
    name = "hold_back_test",
    deps = [":timeline"],
)

unit_test(
    name = "thread_tracks_test",
    deps = [
        ":timeline",
        "//tests/support:stacks",
    ],
)
