cc_binary(
    name = "example_job",
    srcs = ["example_job.cc"],
    copts = [
        "-g2",
        "-fomit-frame-pointer",
    ],
)
