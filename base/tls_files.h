#ifndef STEPSCOPE_BASE_TLS_FILES_H_
#define STEPSCOPE_BASE_TLS_FILES_H_

#include <string>

#include "absl/status/statusor.h"

namespace stepscope {

// The paths of PEM files, or their contents. Each may be empty.
struct TlsFiles {
  std::string ca;
  std::string certificate;
  std::string key;

  bool operator==(const TlsFiles&) const = default;
};

// Reads the files, and checks that each holds what it should and that the key fits the certificate.
// gRPC would only fail each handshake.
absl::StatusOr<TlsFiles> ReadTlsFiles(const TlsFiles& paths);

// A small file of secrets, without any byte order mark.
absl::StatusOr<std::string> ReadSecretFile(const std::string& path);

}  // namespace stepscope

#endif  // STEPSCOPE_BASE_TLS_FILES_H_
