#include "orchestrator/http_tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <functional>
#include <memory>

namespace stepscope {
namespace {

// Calls `use` on each certificate of a PEM text, with its number.
bool ForEachCertificate(const std::string& pem, const std::function<bool(X509*, int)>& use) {
  const std::unique_ptr<BIO, decltype(&BIO_vfree)> in(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_vfree);
  bool ok = true;
  for (int i = 0; X509* certificate = PEM_read_bio_X509(in.get(), nullptr, nullptr, nullptr); ++i) {
    ok &= use(certificate, i);
    X509_free(certificate);
  }
  ERR_clear_error();
  return ok;
}

}  // namespace

bool SetUpTls(const TlsFiles& tls, SSL_CTX* context) {
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_COMPRESSION | SSL_OP_NO_RENEGOTIATION);
  if (!tls.ca.empty()) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    // Without one, a client that resumes its session would be refused.
    SSL_CTX_set_session_id_context(context, reinterpret_cast<const unsigned char*>("stepscope"), 9);
  }
  const auto use = [&](X509* certificate, int number) {
    return (number == 0 ? SSL_CTX_use_certificate(context, certificate)
                        : SSL_CTX_add1_chain_cert(context, certificate)) == 1;
  };
  const auto trust = [&](X509* certificate, int) {
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate) == 1;
  };
  const std::unique_ptr<BIO, decltype(&BIO_vfree)> in(
      BIO_new_mem_buf(tls.key.data(), static_cast<int>(tls.key.size())), BIO_vfree);
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(in.get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  return ForEachCertificate(tls.certificate, use) && ForEachCertificate(tls.ca, trust) &&
         SSL_CTX_use_PrivateKey(context, key.get()) == 1;
}

}  // namespace stepscope
