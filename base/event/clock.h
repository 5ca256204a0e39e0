#ifndef BASE_EVENT_CLOCK_H
#define BASE_EVENT_CLOCK_H

#include <stdint.h>

/* Milliseconds since the epoch: for times that are stored, or must hold across a sleep. */
int64_t clock_wall_ms(void);

/* Milliseconds that never run backwards: for durations. */
int64_t clock_steady_ms(void);
int64_t clock_steady_us(void);

struct stamp {
    char text[sizeof "2026-01-31T23:59:59.999Z"];
};

/* RFC 3339, in UTC. Cheap enough for every call, and for the main thread only. */
struct stamp clock_stamp(int64_t wall_ms);

/* The time now, as in HTTP's Date field. Likewise, and it lasts until the next call. */
const char *clock_http_date(void);

#endif
