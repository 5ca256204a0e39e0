/* Notices when files change, by whatever means: a write, a rename, or a swapped symlink. */
#ifndef BASE_EVENT_WATCH_H
#define BASE_EVENT_WATCH_H

#include "base/event/loop.h"

/* Embedded in its owner, which fills in the first part, zeroes the rest and stops it. */
struct file_watch {
    /* Called once the files have held still, since an editor writes in several steps. */
    void (*on_changed)(void *arg);
    void (*on_removed)(const char *path, void *arg);
    void *arg;

    struct watched_file *files;
    size_t count;
    bool read_a_pipe;
    struct timer poll;
};

/*
 * From the first call to the second, notes each file that this thread reads, or looks for and
 * misses, in place of those noted before. If one was a pipe, which can be read only once, it
 * reports nothing.
 */
void file_watch_collect(struct file_watch *watch);
void file_watch_start(struct file_watch *watch);

/* Safe twice, and inside on_changed. */
void file_watch_stop(struct file_watch *watch);

#endif
