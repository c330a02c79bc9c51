load("//bazel:cc.bzl", "cc_library")
load("//bazel:unit_test.bzl", "fuzzer", "unit_test")

# Reads recordings. It needs no privileges and knows nothing of the collector.
cc_library(
    name = "report",
    srcs = [
        "call_tree.cc",
        "difference_report.cc",
        "dump_report.cc",
        "findings_section.cc",
        "json_report.cc",
        "notes.cc",
        "profile.cc",
        "profile_sections.cc",
        "python_sections.cc",
        "run_data.cc",
        "series_steps.cc",
        "stage_section.cc",
        "step_detail.cc",
        "step_order.cc",
        "step_tally.cc",
        "table.cc",
        "tasks_section.cc",
        "text_report.cc",
        "torchx_export.cc",
    ],
    hdrs = [
        "call_tree.h",
        "difference_report.h",
        "dump_report.h",
        "findings_section.h",
        "json_report.h",
        "notes.h",
        "profile.h",
        "profile_sections.h",
        "python_sections.h",
        "run_data.h",
        "series_steps.h",
        "stage_section.h",
        "step_detail.h",
        "step_order.h",
        "step_tally.h",
        "table.h",
        "tasks_section.h",
        "text_report.h",
        "torchx_export.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//analysis",
        "//base:code_origin",
        "//exporter/formats",
        "//profile",
        "//proto:batch",
        "//proto:dump",
        "//render",
    ],
)

unit_test(
    name = "report_test",
    data = ["//tests/data:recordings"],
    deps = [
        ":report",
        "//exporter:recording",
        "//tests/support:protos",
    ],
)

fuzzer(
    name = "recording_fuzz",
    deps = [
        ":report",
        "//exporter:recording",
        "//exporter/formats",
        "//exporter/otlp",
        "//tests/support:disturbed_run",
    ],
)
