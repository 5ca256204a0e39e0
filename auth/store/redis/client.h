/*
 * One connection to Redis, with its commands pipelined. It is dialled and carried as every other
 * connection is, so that DNS never blocks and TLS is judged in one place; hiredis reads the
 * replies.
 */
#ifndef AUTH_STORE_REDIS_CLIENT_H
#define AUTH_STORE_REDIS_CLIENT_H

#include <hiredis/hiredis.h>

#include "base/span.h"
#include "config/redis_url.h"
#include "net/outbound/outbound.h"

/* Called from the loop. */
struct resp_events {
    void (*ready)(void *arg);

    /*
     * It could not be opened, broke, fell silent or refused a command. The handle and every command
     * are dead. `why` never holds the password.
     */
    void (*failed)(const char *why, void *arg);
};

struct resp_client;
struct resp_command;

/* `url` and `events` must outlive it. */
NEVER_NULL struct resp_client *resp_open(struct outbound *outbound, const struct redis_url *url,
                                         const struct resp_events *events, void *arg);

/* Sends what it can of the commands that are queued. No callback follows. Accepts NULL. */
void resp_close(struct resp_client *client);

/* `reply` is no error, and lasts for the callback, as the command's handle does not. */
typedef void resp_done(const redisReply *reply, void *arg);

/* Once it is ready. `words` ends with an empty span that points nowhere. `done` may be NULL. */
struct resp_command *resp_send(struct resp_client *client, const struct span *words,
                               resp_done *done, void *arg);
#define RESP_WORDS(...) ((const struct span[]){__VA_ARGS__, {NULL, 0}})

/* From a resp_done whose reply has the wrong form. Calls `failed` before it returns. */
void resp_reject(struct resp_client *client);

/* Redis runs it all the same, but no callback follows. Accepts NULL. */
void resp_cancel(struct resp_command *command);

/* The string at that place in a list, or an empty span for anything else. */
struct span resp_string_at(const redisReply *list, size_t index);

#endif
