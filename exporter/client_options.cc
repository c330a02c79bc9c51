#include "exporter/client_options.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace stepscope {

std::vector<std::string> SplitAddresses(absl::string_view addresses) {
  std::vector<std::string> all = absl::StrSplit(addresses, ',');
  for (std::string& address : all) {
    absl::StripAsciiWhitespace(&address);
    if (!ParseHostPort(address)) return {};
  }
  return all;
}

FlagSet::Setter AddressesSetter(std::string* out) {
  return [out](const std::string& value) {
    *out = value;
    return SplitAddresses(value).empty() ? kAddressesWanted : "";
  };
}

}  // namespace stepscope
