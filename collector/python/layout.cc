#include "collector/python/layout.h"

#include <algorithm>
#include <cstring>

namespace stepscope {
namespace {

constexpr int16_t NO = PYTHON_ABSENT;  // NOLINT(readability-identifier-naming): keeps rows short.

#define ROW(name, ...)                           \
  {                                              \
    #name, &python_layout::name, { __VA_ARGS__ } \
  }
// clang-format off
constexpr LayoutField kFields[] = {
    //                             3.9   3.10   3.11   3.12   3.13   3.14   3.15  3.13t  3.14t
    ROW(runtime_interpreters,        32,    32,    40,    40,   632,   808,   936,   632,   808),
    ROW(interpreter_next,             0,     0,     0,     0,  7264,  7272,  7264,  7264,  7272),
    ROW(interpreter_threads,          8,     8,    16,    72,  7344,  7344,  7336,  7344,  7344),
    ROW(interpreter_modules,        856,   856,   888,   944,  7656,  7688,  7592,  7664,  7712),
    ROW(runtime_gil,                352,   352,   360,    NO,    NO,    NO,    NO,    NO,    NO),
    ROW(interpreter_gil,             NO,    NO,    NO,   384,    16,    16,    16,    NO,    NO),
    ROW(interpreter_collecting,     816,   816,   848,   312,  7600,  7600,  7512,    NO,    NO),
    ROW(gil_size,                   208,   208,   208,   208,   208,   208,   208,   216,   216),
    ROW(gil_holder,                   8,     8,     8,     8,     8,     8,     8,    16,    16),
    ROW(gil_locked,                  16,    16,    16,    16,    16,    16,    16,    24,    24),
    ROW(published_interpreters,      NO,    NO,    NO,    NO,    40,    40,    40,    40,    40),
    ROW(published_next,              NO,    NO,    NO,    NO,    64,    64,    64,    64,    64),
    ROW(published_threads,           NO,    NO,    NO,    NO,    72,    72,    72,    72,    72),
    ROW(published_modules,           NO,    NO,    NO,    NO,    88,    96,    96,    88,    96),
    ROW(published_gil,               NO,    NO,    NO,    NO,   112,   120,   120,   112,   120),
    ROW(published_gc,                NO,    NO,    NO,    NO,    80,    88,    88,    80,    88),
    ROW(published_collecting,        NO,    NO,    NO,    NO,   576,   656,   760,   576,   656),
    ROW(published_thread_id,         NO,    NO,    NO,    NO,   192,   216,   240,   192,   216),
    ROW(published_frame,             NO,    NO,    NO,    NO,   184,   208,   208,   184,   208),
    ROW(thread_next,                  8,     8,     8,     8,     8,     8,     8,     8,     8),
    ROW(thread_interpreter,          16,    16,    16,    16,    16,    16,    16,    16,    16),
    ROW(thread_id,                  176,   176,   152,   136,   152,   152,   176,   152,   152),
    ROW(thread_frame,                24,    24,    56,    56,    72,    72,    72,    72,    72),
    ROW(cframe_frame,                NO,    NO,     8,     0,    NO,    NO,    NO,    NO,    NO),
    ROW(cframe_previous,             NO,    NO,    16,     8,    NO,    NO,    NO,    NO,    NO),
    ROW(thread_exception,            NO,    NO,    NO,    96,   112,   112,   136,   112,   112),
    ROW(thread_exception_type,       88,    88,    96,    NO,    NO,    NO,    NO,    NO,    NO),
    ROW(frame_code,                  32,    32,    32,     0,     0,     0,     0,     0,     0),
    ROW(frame_instruction,          104,    96,    56,    56,    56,    56,    56,    56,    56),
    ROW(frame_previous,              24,    24,    48,     8,     8,     8,     8,     8,     8),
    ROW(frame_globals,               48,    48,    NO,    NO,    NO,    NO,    NO,    NO,    NO),
    ROW(frame_blocks,               112,   104,    NO,    NO,    NO,    NO,    NO,    NO,    NO),
    ROW(frame_owner,                 NO,    NO,    NO,    70,    70,    74,    74,    70,    78),
    ROW(frame_is_entry,              NO,    NO,    68,    NO,    NO,    NO,    NO,    NO,    NO),
    ROW(code_name,                  112,   112,   120,   120,   120,   120,   120,   136,   136),
    ROW(code_file,                  104,   104,   112,   112,   112,   112,   112,   128,   128),
    ROW(code_first_line,             40,    40,    72,    68,    68,    68,    68,    84,    84),
    ROW(code_flags,                  36,    36,    48,    48,    48,    48,    48,    64,    64),
    ROW(code_constants,              56,    56,    24,    24,    24,    24,    24,    40,    40),
    ROW(code_lines,                 120,   120,   136,   136,   136,   136,   136,   152,   152),
    ROW(code_qualified_name,         NO,    NO,   128,   128,   128,   128,   128,   144,   144),
    ROW(code_handlers,               NO,    NO,    40,    40,    40,    40,    40,    56,    56),
    ROW(code_bytecode,               48,    48,   184,   192,   200,   208,   208,   216,   232),
    ROW(code_copies,                 NO,    NO,    NO,    NO,    NO,    NO,    NO,    NO,   224),
    ROW(object_type,                  8,     8,     8,     8,     8,     8,     8,    24,    24),
    ROW(object_size,                 16,    16,    16,    16,    16,    16,    16,    32,    32),
    ROW(text_hash,                   24,    24,    24,    24,    24,    24,    24,    40,    40),
    ROW(text_state,                  32,    32,    32,    32,    32,    32,    32,    48,    48),
    ROW(text_kind_bit,                2,     2,     2,     2,     2,     2,     2,     2,     8),
    ROW(text_ascii,                  48,    48,    48,    40,    40,    40,    40,    56,    56),
    ROW(text_compact,                72,    72,    72,    56,    56,    56,    56,    72,    72),
    ROW(bytes_data,                  32,    32,    32,    32,    32,    32,    32,    48,    48),
    ROW(tuple_items,                 24,    24,    24,    24,    24,    32,    32,    40,    48),
    ROW(type_name,                   24,    24,    24,    24,    24,    24,    24,    40,    40),
    ROW(type_call,                  128,   128,   128,   128,   128,   128,   128,   144,   144),
    ROW(type_flags,                 168,   168,   168,   168,   168,   168,   168,   184,   184),
    ROW(type_dict_offset,           288,   288,   288,   288,   288,   288,   288,   304,   304),
    ROW(function_code,               16,    48,    48,    48,    48,    48,    48,    64,    64),
    ROW(function_closure,            48,    72,    72,    72,    72,    72,    72,    88,    88),
    ROW(function_qualified_name,    104,    40,    40,    40,    40,    40,    40,    56,    56),
    ROW(dict_keys,                   32,    32,    32,    32,    32,    32,    32,    48,    48),
    ROW(dict_values,                 40,    40,    40,    40,    40,    40,    40,    56,    56),
    ROW(keys_count,                  32,    32,    24,    24,    24,    24,    24,    24,    24),
    ROW(frame_locals,               360,   352,    72,    72,    72,    80,    80,    72,    80),
    ROW(frame_namespace,             48,    48,     8,    24,    24,    24,    24,    24,    24),
    ROW(frame_value_stack,           64,    64,    NO,    NO,    NO,    NO,    NO,    NO,    NO),
    ROW(code_slot_count,             NO,    NO,    76,    72,    72,    72,    72,    88,    88),
    ROW(code_local_names,            72,    72,    96,    96,    96,    96,    96,   112,   112),
    ROW(code_names,                  64,    64,    32,    32,    32,    32,    32,    48,    48),
    ROW(generator_frame,             16,    16,    80,    72,    72,    72,    72,    88,    88),
    ROW(function_globals,            24,    16,    16,    16,    16,    16,    16,    32,    32),
    ROW(type_basic_size,             32,    32,    32,    32,    32,    32,    32,    48,    48),
    ROW(type_next,                  224,   224,   224,   224,   224,   224,   224,   240,   240),
    ROW(type_shared_keys,           864,   872,   872,   880,   880,   880,   888,   896,   896),
};
// clang-format on
#undef ROW

constexpr int kFirstFreeThreadedMinor = 13;

}  // namespace

std::span<const LayoutField> LayoutFields() { return kFields; }

std::optional<python_layout> LayoutFor(const PythonVersion& version) {
  const int first = version.free_threaded ? kFirstFreeThreadedMinor : kOldestPythonMinor;
  const int last = version.free_threaded ? kNewestFreeThreadedMinor : kNewestPythonMinor;
  if (version.major != 3 || version.minor < first || version.minor > last) return std::nullopt;
  const int column = version.minor - first +
                     (version.free_threaded ? kNewestPythonMinor - kOldestPythonMinor + 1 : 0);
  python_layout layout{};
  for (const LayoutField& field : kFields) layout.*field.member = field.values[column];
  const auto up_to_last_word = [](std::initializer_list<int16_t> offsets) {
    return static_cast<int16_t>(std::max(offsets) + sizeof(uint64_t));
  };
  // A frame's flags are single bytes, and a frame can end within a word of them.
  layout.frame_bytes =
      std::max(up_to_last_word({layout.frame_code, layout.frame_previous, layout.frame_instruction,
                                layout.frame_globals, layout.frame_blocks}),
               static_cast<int16_t>(std::max(layout.frame_owner, layout.frame_is_entry) + 1));
  layout.code_body = version.minor >= 11 ? layout.code_lines : layout.code_constants;
  layout.code_block =
      static_cast<int16_t>(version.minor >= 11 ? layout.code_first_line & ~7 : layout.code_body);
  layout.code_block_bytes = static_cast<int16_t>(
      up_to_last_word({layout.code_name, layout.code_file, layout.code_body}) - layout.code_block);
  return layout;
}

bool AdoptPublishedOffsets(std::span<const uint8_t> published, python_layout* layout) {
  bool plausible = true;
  const auto read = [&](int16_t position) {
    uint64_t offset = UINT64_MAX;
    if (position + sizeof offset <= published.size()) {
      std::memcpy(&offset, &published[position], sizeof offset);
    }
    plausible &= offset <= INT16_MAX / 2;
    return static_cast<int16_t>(offset);
  };
  python_layout adopted = *layout;
  adopted.runtime_interpreters = read(layout->published_interpreters);
  adopted.interpreter_next = read(layout->published_next);
  adopted.interpreter_threads = read(layout->published_threads);
  adopted.interpreter_modules = read(layout->published_modules);
  adopted.thread_id = read(layout->published_thread_id);
  adopted.thread_frame = read(layout->published_frame);
  if (layout->interpreter_gil != PYTHON_ABSENT) {
    adopted.interpreter_gil = read(layout->published_gil);
    adopted.interpreter_collecting =
        static_cast<int16_t>(read(layout->published_gc) + read(layout->published_collecting));
  }
  if (plausible) *layout = adopted;
  return plausible;
}

}  // namespace stepscope
