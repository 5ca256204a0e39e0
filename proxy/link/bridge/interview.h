/*
 * A server's `input_required`, put to the client as the requests that it knows: sampling,
 * elicitation and roots. Nothing here does I/O or calls back.
 */
#ifndef PROXY_LINK_BRIDGE_INTERVIEW_H
#define PROXY_LINK_BRIDGE_INTERVIEW_H

#include <sys/queue.h>

#include "proxy/link/bridge/client.h"
#include "proxy/link/bridge/ids.h"

/* How many questions one client may have open, over all its calls. */
enum { QUESTIONS_MAX = 256 };

/* What the interviews of one client share. Embedded in the bridge. */
struct desk {
    const struct client *client;
    struct id_source *ids;
    TAILQ_HEAD(, question) questions; /* oldest first */
    size_t question_count;
};

void desk_open(struct desk *desk, const struct client *client, struct id_source *ids);

/* Writes notifications/cancelled for a question that has outlived its interview, if any has. */
bool desk_next_retraction(struct desk *desk, struct buf *out);

/* Every interview must have ended. */
void desk_close(struct desk *desk);

/* One round of one call. Embedded in the call's crossing; all zeroes is one that has ended. */
struct interview {
    struct desk *desk;
    struct buf requests, state; /* the server's, as JSON; either may be empty */
    struct buf responses;       /* a JSON object once none is awaited; empty if nothing was asked */
    size_t awaited;
};

/* Fails if the client cannot be asked what `result` wants. Its buffers start as `empty`. */
MUST_CHECK bool interview_start(struct interview *interview, struct desk *desk, struct span result,
                                struct buf empty, struct error *err);

/* Writes a request that the client has yet to be sent. False if there is none. */
bool interview_next_request(struct interview *interview, struct buf *out);

/* The interview that awaits this response, or NULL. */
struct interview *desk_find(const struct desk *desk, const struct message *response);

/* For a response that desk_find() has placed. Fails if it is an error, or too large. */
MUST_CHECK bool interview_take(struct interview *interview, const struct message *response,
                               struct error *err);

/* Leaves the questions that are still open at the desk, to be retracted. Safe twice. */
void interview_end(struct interview *interview);

#endif
