/*
 * A byte stream on a descriptor, with or without TLS. Reads borrow one buffer that all connections
 * share, and writes are gathered until the end of the loop's turn, so a quiet connection holds no
 * buffer and a small message costs one system call each way.
 *
 * Callbacks come from the loop, never from inside a call that is declared here.
 */
#ifndef NET_CONN_H
#define NET_CONN_H

#include <openssl/ssl.h>

#include "base/buf.h"
#include "base/event/loop.h"

/* Writers hold back while this much is queued. */
enum { CONN_HIGH_WATER = 64 * 1024 };

struct conn;

struct conn_events {
    void (*on_data)(struct conn *conn, struct span bytes); /* NULL if it is only written */
    void (*on_drained)(struct conn *conn);

    /* Always comes, whichever side closed, and comes last: the owner frees the connection here. */
    void (*on_closed)(struct conn *conn);
};

/* Embedded in its owner. */
struct conn {
    const struct conn_events *on;
    int fd;    /* -1 once closed */
    int error; /* what broke it, or 0 after an orderly end */
    SSL *ssl;
    struct event readable, writable;
    struct buf out;
    size_t out_sent;  /* how much of `out` the kernel has */
    uint64_t written; /* the same over the connection's life */
};

/*
 * Takes a non-blocking descriptor, and `ssl` or NULL. A client's must be past its handshake. A
 * server's makes it in the course of reading.
 */
void conn_open(struct conn *conn, int fd, SSL *ssl, const struct conn_events *on);

static inline bool conn_is_open(const struct conn *conn)
{
    return conn->fd >= 0;
}

static inline bool conn_is_congested(const struct conn *conn)
{
    return conn->out.len >= CONN_HIGH_WATER;
}

/* The queue, to append to. It is sent at the end of this turn, and on_drained follows. */
struct buf *conn_output(struct conn *conn);

void conn_pause_reading(struct conn *conn);
void conn_resume_reading(struct conn *conn);

/* Tells the peer that no more will be written. The queue must have drained. */
void conn_shut_output(struct conn *conn);

/* Sends what it can of the queue without waiting. */
void conn_flush(struct conn *conn);

/* Drops what is still queued. Only on_closed follows. Safe twice. */
void conn_close(struct conn *conn);

/* The same, but the peer sees a break, where it would take an orderly close for the end. */
void conn_reset(struct conn *conn);

#endif
