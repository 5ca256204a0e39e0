/* Why a server's certificate was refused, and what to do about it. */
#ifndef NET_OUTBOUND_TLS_EXPLAIN_H
#define NET_OUTBOUND_TLS_EXPLAIN_H

#include <openssl/x509.h>

#include "base/error.h"

/* `check` has just failed for `host`. */
void tls_explain_refusal(X509_STORE_CTX *check, const char *host, struct error *err);

#endif
