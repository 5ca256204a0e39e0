/* A loopback server for HTTP/1.1 or HTTP/2 that does nothing by itself: the test moves it. */
#ifndef TESTS_UNIT_SUPPORT_PUPPET_PUPPET_H
#define TESTS_UNIT_SUPPORT_PUPPET_PUPPET_H

#include <nghttp2/nghttp2.h>

#include "net/conn.h"
#include "net/http/parser.h"
#include "tests/unit/support/canned.h"

enum { PUPPET_BODY_MAX = 64 * 1024 * 1024 };

/* A connection. Like a call, it lasts until the puppet is freed. */
struct puppet_line {
    struct conn conn;
    struct puppet *puppet;
    bool closed, resumed;
    int call_count;

    struct http_parser parser;
    struct puppet_call *current;

    nghttp2_session *session; /* NULL for HTTP/1.1 */
    int pings;
    bool heard_goaway, in_nghttp2;
};

struct puppet_call {
    struct puppet_line *line;
    struct headers headers; /* with ":method" and ":path" under either protocol */
    struct buf body;
    bool complete;

    int32_t id;
    bool reset;                /* by the client */
    const char *never_indexed; /* the names of such fields, each followed by a space */
    struct buf answer;
    size_t answer_sent;
    bool ending;
    const char *trailer;
    const char *length; /* set by a test, for an HTTP/2 head to announce */
};

struct puppet {
    /* A test may change these at any time. */
    bool http2;                                /* for clients that offer it */
    uint32_t stream_limit;                     /* for new connections */
    bool deaf_after_head;                      /* takes no more of a body than it must */
    void (*on_call)(struct puppet_call *call); /* once it is complete */
    SSL_CTX *tls;

    uint16_t port;
    struct puppet_line **lines;
    struct puppet_call **calls;
    size_t line_count, call_count;
    struct evconnlistener *listener;
};

/* Without `cert`, it speaks plain HTTP/1.1. */
struct puppet *puppet_start(const struct cert *cert);
void puppet_free(struct puppet *puppet);

/* Runs the loop until the call with this index has come whole. */
struct puppet_call *puppet_await(struct puppet *puppet, size_t index);

/* `name` may be NULL. A 1xx may be followed by another head. */
void puppet_head(struct puppet_call *call, int status, const char *name, const char *value);
void puppet_data(struct puppet_call *call, struct span bytes);

/* `trailer` is the value of one, or NULL. */
void puppet_end(struct puppet_call *call, const char *trailer);

/* A whole 200. */
void puppet_answer(struct puppet_call *call, const char *body);

/* Whether the client has given the call up, in the way of its protocol. */
bool puppet_is_dropped(const struct puppet_call *call);

/* Exact bytes, sent at once. */
void puppet_say(struct puppet_line *line, struct span bytes);
void puppet_hang_up(struct puppet_line *line);

/* For HTTP/2 alone. */
void puppet_reset(struct puppet_call *call, uint32_t code);
void puppet_go_away(struct puppet_line *line, int32_t last_id);
void puppet_set_stream_limit(struct puppet_line *line, uint32_t limit);

#endif
