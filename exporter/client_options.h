#ifndef STEPSCOPE_EXPORTER_CLIENT_OPTIONS_H_
#define STEPSCOPE_EXPORTER_CLIENT_OPTIONS_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/flags.h"
#include "base/tls_files.h"

namespace stepscope {

// How to reach an orchestrator.
struct ClientOptions {
  // HOST:PORT, or several of one database with commas between them.
  std::string addresses;
  std::string token;
  // In place of `token`. It is read for each call, so that it can be replaced at any time.
  std::string token_file;
  // Any of the files turns it on as well. Without a CA, the system's are trusted.
  bool tls = false;
  TlsFiles tls_files;

  bool operator==(const ClientOptions&) const = default;
};

inline constexpr char kAddressesWanted[] =
    "HOST:PORT, such as 127.0.0.1:7410, or several with commas between them";

// Empty if any is no HOST:PORT.
std::vector<std::string> SplitAddresses(absl::string_view addresses);

FlagSet::Setter AddressesSetter(std::string* out);

}  // namespace stepscope

#endif  // STEPSCOPE_EXPORTER_CLIENT_OPTIONS_H_
