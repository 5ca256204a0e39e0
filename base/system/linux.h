/* Every call that only Linux has. */
#ifndef BASE_SYSTEM_LINUX_H
#define BASE_SYSTEM_LINUX_H

#include <stdbool.h>
#include <sys/types.h>

/* How many bytes a heap block holds. */
size_t linux_block_size(void *ptr);

/* Has the heap keep what is freed, for use without page faults, until linux_heap_trim(). */
void linux_heap_retain(void);
void linux_heap_trim(void);

/* How many bytes of the heap are allocated. Unlike resident memory, this falls when they are freed.
 */
size_t linux_heap_in_use(void);

/*
 * The user who owns the other end of a Unix socket, or of a TCP connection from this network
 * namespace. False if the peer is elsewhere or has already closed.
 */
bool linux_peer_uid(int fd, uid_t *uid);

/* Has the kernel probe a quiet TCP connection, so that a vanished peer is noticed. */
void linux_tcp_keepalive(int fd, int idle_seconds);

/* The absolute path of this program, to be freed. NULL without /proc. */
char *linux_own_path(void);

#endif
