#include "base/tls_files.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <memory>

#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/status.h"

namespace stepscope {
namespace {

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

// Null if the text has no such object.
template <typename Object>
Owned<Object> FromPem(const std::string& text,
                      Object* (*read)(BIO*, Object**, pem_password_cb*, void*),
                      void (*free)(Object*)) {
  const Owned<BIO> in(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_vfree);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  Owned<Object> object(read(in.get(), nullptr, no_password, nullptr), free);
  ERR_clear_error();
  return object;
}

absl::Status NoCertificate(const std::string& path) {
  return absl::InvalidArgumentError(
      absl::StrCat(path, " holds no certificate; give a PEM file, with a line BEGIN CERTIFICATE"));
}

}  // namespace

absl::StatusOr<std::string> ReadSecretFile(const std::string& path) {
  constexpr size_t kMaxBytes = 4 << 20;
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid())
    return WithRemedy(ErrnoError("cannot open ", path), "check its name and owner");
  const auto buffer = std::make_unique_for_overwrite<char[]>(kMaxBytes);
  const absl::StatusOr<size_t> size = ReadUpTo(file.get(), buffer.get(), kMaxBytes);
  if (size.value_or(kMaxBytes) == kMaxBytes) {
    return absl::InvalidArgumentError(absl::StrCat(path, " is no small text file; check its name"));
  }
  return std::string(absl::StripPrefix({buffer.get(), *size}, "\xef\xbb\xbf"));
}

absl::StatusOr<TlsFiles> ReadTlsFiles(const TlsFiles& paths) {
  TlsFiles texts;
  if (!paths.ca.empty()) {
    ASSIGN_OR_RETURN(texts.ca, ReadSecretFile(paths.ca));
    if (!FromPem(texts.ca, PEM_read_bio_X509, X509_free)) return NoCertificate(paths.ca);
  }
  if (paths.certificate.empty() != paths.key.empty()) {
    return absl::InvalidArgumentError("a TLS certificate and its key go together; give both");
  }
  if (paths.key.empty()) return texts;
  ASSIGN_OR_RETURN(texts.certificate, ReadSecretFile(paths.certificate));
  ASSIGN_OR_RETURN(texts.key, ReadSecretFile(paths.key));
  const Owned<X509> certificate = FromPem(texts.certificate, PEM_read_bio_X509, X509_free);
  const Owned<EVP_PKEY> key = FromPem(texts.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!certificate) return NoCertificate(paths.certificate);
  if (!key) {
    return absl::InvalidArgumentError(
        absl::StrCat(paths.key, " holds no private key; give a PEM file that has no pass phrase"));
  }
  if (EVP_PKEY_eq(X509_get0_pubkey(certificate.get()), key.get()) != 1) {
    ERR_clear_error();
    return absl::InvalidArgumentError(
        absl::StrCat(paths.key, " is not the key of ", paths.certificate, "; give a pair"));
  }
  return texts;
}

}  // namespace stepscope
