/* A call while a link has it, and the flight that carries it. */
#ifndef PROXY_LINK_PENDING_H
#define PROXY_LINK_PENDING_H

#include "proxy/link/flight.h"

/* The first member of each link's own kind, which is one zeroed heap block. */
struct pending {
    struct flight flight;
    struct call *call;
    void (*release)(struct pending *pending); /* lets go of what that kind adds */
};

void pending_begin(struct pending *pending, struct call *call,
                   void (*release)(struct pending *pending));

/* Both free it at the end of this turn. Only the first tells the call's sender. */
void pending_end(struct pending *pending, struct call_result result);
void pending_drop(struct pending *pending, bool answered);

/* For an exchange that ended with no answer: a notification is settled, and a request fails. */
void pending_end_unanswered(struct pending *pending, const struct outcome *outcome);

/* Suits a flight's on_idle. */
void pending_end_idle(struct flight *flight);

/* Whether this message from the server is the answer to the call. */
bool call_is_answered_by(const struct call *call, const struct message *message);

#endif
