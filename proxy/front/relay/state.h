/* One request on the direct path. Private to this folder. */
#ifndef PROXY_FRONT_RELAY_STATE_H
#define PROXY_FRONT_RELAY_STATE_H

#include <jansson.h>

#include "net/sse.h"
#include "proxy/front/guest/guest.h"

/* Frees itself when its answer ends or its client leaves. */
struct relay {
    struct exchange exchange;
    struct http_request *request;
    struct guests *guests;
    struct caller *caller;
    struct buf body;
    struct message *message; /* of `body`; a shared blank for GET and DELETE */
    json_t *batch_ids;       /* NULL unless it is a batch */
    char *cookies, *first_cookies;

    bool sifts;      /* the answer may hold a list, of which policy hides some */
    bool holds_json; /* until all is here: to sift it, or to make an event of it */
    struct buf json;

    bool sending_json, sent_some;
    struct event_stream stream;
    struct sse_reader events;
    unsigned answers_due;
    unsigned answers;         /* whole ones that the client has been sent */
    unsigned answers_flowing; /* in the event that is partly sent */
    char *last_id;            /* the event that the client can resume from, or NULL */
    char *id_flowing;
};

static inline struct relay *relay_of(struct exchange *x)
{
    return CONTAINER_OF(x, struct relay, exchange);
}

/* An exchange with these events is a relay's. */
extern const struct exchange_events relay_exchange_events;

/* events.c */
void relay_events(struct relay *relay, struct span bytes);
void relay_held_as_event(struct relay *relay);
void relay_end_stream(struct relay *relay, const struct outcome *outcome);

/* list.c */
void relay_hold_json(struct relay *relay, struct span bytes);
void relay_answer_list(struct relay *relay);

/* withdraw.c. Returns whether the message is settled, and need not go to the server. */
bool relay_withdraw_cancelled(struct http_request *request, struct route *route,
                              const struct message *message);

#endif
