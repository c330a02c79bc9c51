#include "daemon/config/ini_file.h"

#include <iconv.h>
#include <ini.h>

#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace stepscope {
namespace {

constexpr int kLongestLine = 4096;

std::string AsUtf8(absl::string_view bytes) {
  if (!absl::StartsWith(bytes, "\xff\xfe") && !absl::StartsWith(bytes, "\xfe\xff")) {
    return std::string(bytes);
  }
  std::string in(bytes);
  std::string out(2 * in.size(), '\0');
  char* from = in.data();
  char* to = out.data();
  size_t in_left = in.size();
  size_t out_left = out.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return in;
  iconv(converter, &from, &in_left, &to, &out_left);
  iconv_close(converter);
  return in_left == 0 ? out.substr(0, out.size() - out_left) : in;
}

// inih would cut a comment out of a quoted value, and keeps the quotes.
std::string PlainValue(absl::string_view value) {
  if (absl::StartsWith(value, "\"") || absl::StartsWith(value, "'")) {
    const size_t end = value.find(value[0], 1);
    const absl::string_view rest = absl::StripAsciiWhitespace(value.substr(end + 1));
    if (end != absl::string_view::npos && (rest.empty() || rest[0] == '#' || rest[0] == ';')) {
      return std::string(value.substr(1, end - 1));
    }
  }
  size_t end = 0;
  while (end < value.size() && !((value[end] == '#' || value[end] == ';') &&
                                 (end == 0 || absl::ascii_isspace(value[end - 1])))) {
    ++end;
  }
  return std::string(absl::StripAsciiWhitespace(value.substr(0, end)));
}

// inih reports neither lines nor headings, so it is fed a line at a time.
struct Reading {
  static char* NextLine(char* buffer, int size, void* self) {
    Reading& reading = *static_cast<Reading*>(self);
    if (reading.line == std::ssize(reading.lines)) return nullptr;
    const std::string& line = reading.lines[reading.line++];
    if (const size_t end = line.find(']'); line.starts_with('[') && end != std::string::npos) {
      reading.heading = {reading.line,
                         std::string(absl::StripAsciiWhitespace(line.substr(1, end - 1))),
                         reading.line};
      reading.entries.push_back(reading.heading);
    }
    buffer[line.copy(buffer, size - 1)] = '\0';
    return buffer;
  }

  static int OnValue(void* self, const char* /*section*/, const char* key, const char* value) {
    Reading& reading = *static_cast<Reading*>(self);
    reading.entries.push_back(
        {reading.line, reading.heading.section, reading.heading.line, key, PlainValue(value)});
    return static_cast<int>(*key != '\0');
  }

  std::vector<std::string> lines;
  int line = 0;
  IniEntry heading;
  std::vector<IniEntry> entries;
};

}  // namespace

absl::StatusOr<std::vector<IniEntry>> ParseIni(absl::string_view bytes) {
  static std::once_flag once;
  std::call_once(once, [] {
    ini_allow_multiline = ini_allow_inline_comments = false;
    ini_max_line = kLongestLine + 8;
  });
  // A byte order mark, a no-break space and curly quotes come along with pasted text.
  const std::string text = absl::StrReplaceAll(AsUtf8(bytes), {{"\r\n", "\n"},
                                                               {"\r", "\n"},
                                                               {"\ufeff", ""},
                                                               {"\u00a0", " "},
                                                               {"\u201c", "\""},
                                                               {"\u201d", "\""}});
  Reading reading;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    reading.lines.emplace_back(absl::StripAsciiWhitespace(line));
    if (line.size() > kLongestLine || absl::StrContains(line, '\0')) {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", reading.lines.size(),
                       ": it is over 4,096 bytes long, or is not text; save the "
                       "file as UTF-8, with one key on each line"));
    }
  }
  if (const int line = ini_parse_stream(Reading::NextLine, &reading, Reading::OnValue, &reading);
      line > 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("line ", line, ": cannot read '", ValidUtf8(reading.lines[line - 1], 80),
                     "'; write KEY = VALUE, a [section], or a comment after #"));
  }
  return std::move(reading.entries);
}

}  // namespace stepscope
