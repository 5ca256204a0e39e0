/* Delays between reconnects. They grow until a connection has stayed up, not merely come up. */
#ifndef BASE_EVENT_BACKOFF_H
#define BASE_EVENT_BACKOFF_H

#include <stdint.h>

/* All zeroes is a fresh start. */
struct backoff {
    unsigned failures;
    int64_t up_since_ms;
};

void backoff_succeeded(struct backoff *backoff);

/* Counts a failure, and returns the milliseconds to wait: from a quarter to thirty seconds. */
int64_t backoff_next(struct backoff *backoff);

/* The same, or the seconds that the peer has asked for if that is longer. */
int64_t backoff_at_least(struct backoff *backoff, unsigned seconds);

#endif
