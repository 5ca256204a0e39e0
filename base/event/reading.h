/* A whole small file, read on a worker, since a mount or a pipe may keep a reader waiting. */
#ifndef BASE_EVENT_READING_H
#define BASE_EVENT_READING_H

#include "base/mem.h"
#include "base/span.h"

struct reading;

/* `result` is as from file_read(). `contents` last for the callback, and are then wiped. */
typedef void reading_done(int result, struct span contents, void *arg);

/* Calls `done` once, never from inside this call. The handle dies as `done` is called. */
NEVER_NULL struct reading *reading_start(const char *path, size_t limit, reading_done *done,
                                         void *arg);

/* No callback follows. Accepts NULL. */
void reading_cancel(struct reading *reading);

#endif
