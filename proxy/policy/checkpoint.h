/*
 * Where policy is enforced. A front screens what arrives, and each message then has to pass before
 * it is sent, on the direct path and in a session alike. Without a policy all of this lets go.
 */
#ifndef PROXY_POLICY_CHECKPOINT_H
#define PROXY_POLICY_CHECKPOINT_H

#include "proxy/policy/sieve.h"
#include "proxy/record/record.h"

/*
 * Refuses what cannot be judged, whoever sent it: a batch, an ambiguous message, or headers that
 * disagree with the body. Returns 0 or a JSON-RPC error code. `message` and `headers` may be NULL.
 */
int checkpoint_screen(struct route *route, const struct message *message,
                      const struct headers *headers, struct error *err);

struct arrival {
    struct route *route;
    const struct message *message; /* NULL for GET and DELETE */
    struct caller *caller;         /* NULL for the one user */
    struct record *record;         /* NULL if sidekey sends it again: no limit counts that */
};

/*
 * TICKET_SEND if it may pass, which rate limits count. If that depends on who the one user is, the
 * ticket waits for the IdP session: ask again once it is ready. It comes back closed otherwise.
 */
enum ticket_answer checkpoint_pass(const struct arrival *arrival, struct ticket *ticket,
                                   struct error *err);

/* Whether it is denied by what is known now. Nothing waits, and nothing is counted. */
bool checkpoint_bars(const struct arrival *arrival, struct error *err);

/* The same for what has passed before and will not be asked again, so a doubt denies it too. */
bool checkpoint_denies(const struct arrival *arrival, struct error *err);

/* Whether what answers this may hold a list or an update, and so must be sifted. NULL stands for a
 * GET. */
bool checkpoint_sifts(struct route *route, const struct message *message);

/* As sieve_message(), setting `err` for what is unreadable. */
enum sifting checkpoint_sift(struct route *route, struct caller *caller, struct span text,
                             struct buf *out, struct error *err);

/* That error, for what is too large to be held. */
void checkpoint_describe_unsifted(const struct route *route, struct error *err);

#endif
