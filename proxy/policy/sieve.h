/*
 * Takes what the caller can never use out of a server's lists and resource updates. All else keeps
 * its bytes.
 */
#ifndef PROXY_POLICY_SIEVE_H
#define PROXY_POLICY_SIEVE_H

#include "proxy/policy/rulebook.h"

enum sifting { SIFT_UNCHANGED, SIFT_CHANGED, SIFT_UNREADABLE };

bool sieve_awaits_list(const struct message *request);

/*
 * `text` is any one message from a server. Lists are known by their shape, since an answer on a
 * resumed stream does not say what was asked. `out` has the result only if it has changed,
 * and is empty if nothing is left.
 */
enum sifting sieve_message(struct rulebook *book, struct span text, struct buf *out);

#endif
