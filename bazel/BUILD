load(":cc.bzl", "TEST_COPTS")
load(":precompiled_header.bzl", "precompiled_header")

package(default_visibility = ["//visibility:public"])

# For compile_commands.py: clang-tidy and clangd need a command for each file.
config_setting(
    name = "separate_files",
    define_values = {"separate_files": "1"},
)

# The system headers that most files include.
COMMON_HEADERS = [
    "absl/container/flat_hash_map.h",
    "absl/container/flat_hash_set.h",
    "absl/container/node_hash_map.h",
    "absl/functional/function_ref.h",
    "absl/status/statusor.h",
    "absl/strings/str_cat.h",
    "absl/strings/str_format.h",
    "absl/strings/str_join.h",
    "absl/strings/str_replace.h",
    "absl/strings/str_split.h",
    "google/protobuf/extension_set.h",
    "google/protobuf/generated_message_reflection.h",
    "google/protobuf/map_field_inl.h",
    "google/protobuf/message.h",
    "google/protobuf/util/json_util.h",
    "grpcpp/generic/async_generic_service.h",
    "grpcpp/grpcpp.h",
    "grpcpp/impl/codegen/proto_utils.h",
    "grpcpp/impl/codegen/server_callback_handlers.h",
    "grpcpp/support/async_unary_call.h",
    "grpcpp/support/method_handler.h",
    "algorithm",
    "condition_variable",
    "deque",
    "filesystem",
    "fstream",
    "functional",
    "map",
    "memory",
    "mutex",
    "optional",
    "random",
    "ranges",
    "regex",
    "set",
    "span",
    "thread",
    "variant",
]

precompiled_header(
    name = "common",
    headers = COMMON_HEADERS,
)

precompiled_header(
    name = "testing",
    # GoogleTest's pkg-config file gives each test this macro, which its header would define otherwise.
    copts = TEST_COPTS + ["-DGTEST_HAS_PTHREAD=1"],
    headers = COMMON_HEADERS + ["gmock/gmock.h"],
)
