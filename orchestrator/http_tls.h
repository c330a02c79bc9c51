#ifndef STEPSCOPE_ORCHESTRATOR_HTTP_TLS_H_
#define STEPSCOPE_ORCHESTRATOR_HTTP_TLS_H_

#include <openssl/ssl.h>

#include "base/tls_files.h"

namespace stepscope {

// False if OpenSSL refuses the certificate or the key. With a CA, clients need certificates too.
bool SetUpTls(const TlsFiles& tls, SSL_CTX* context);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_HTTP_TLS_H_
