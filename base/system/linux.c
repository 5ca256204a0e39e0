#include "base/system/linux.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage room;
};

size_t linux_block_size(void *ptr)
{
    return malloc_usable_size(ptr);
}

/* The most that glibc would raise these to by itself. */
void linux_heap_retain(void)
{
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

void linux_heap_trim(void)
{
    malloc_trim(0);
}

size_t linux_heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

static bool unix_peer_uid(int fd, uid_t *uid)
{
    struct ucred peer;
    socklen_t len = sizeof peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) != 0)
        return false;
    *uid = peer.uid;
    return true;
}

static void copy_endpoint(const union address *from, __be32 ip[4], __be16 *port)
{
    if (from->any.sa_family == AF_INET) {
        ip[0] = from->v4.sin_addr.s_addr;
        *port = from->v4.sin_port;
    } else {
        memcpy(ip, &from->v6.sin6_addr, sizeof from->v6.sin6_addr);
        *port = from->v6.sin6_port;
    }
}

/* Asks sock_diag for the peer's own socket: the one whose two ends are ours, swapped. */
static bool tcp_peer_uid(const union address *ours, const union address *theirs, uid_t *uid)
{
    static int diag = -1;
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } query = {
        .head = {sizeof query, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
        .body = {.sdiag_family = (__u8)ours->any.sa_family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct {
        struct nlmsghdr head;
        struct inet_diag_msg body;
    } answer;

    copy_endpoint(theirs, query.body.id.idiag_src, &query.body.id.idiag_sport);
    copy_endpoint(ours, query.body.id.idiag_dst, &query.body.id.idiag_dport);
    if (diag < 0)
        diag = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);

    /* The kernel queues its answer before send() returns. */
    if (diag < 0 || send(diag, &query, sizeof query, 0) < 0 ||
        recv(diag, &answer, sizeof answer, 0) != (ssize_t)sizeof answer ||
        answer.head.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;

    /* A closed peer shows as root with no inode; a missing one, as any listener on its port. */
    if (answer.body.idiag_inode == 0 || answer.body.idiag_state == TCP_LISTEN)
        return false;
    *uid = answer.body.idiag_uid;
    return true;
}

bool linux_peer_uid(int fd, uid_t *uid)
{
    union address ours = {0}, theirs = {0};
    socklen_t ours_len = sizeof ours, theirs_len = sizeof theirs;

    if (getsockname(fd, &ours.any, &ours_len) != 0)
        return false;
    if (ours.any.sa_family == AF_UNIX)
        return unix_peer_uid(fd, uid);
    return getpeername(fd, &theirs.any, &theirs_len) == 0 && tcp_peer_uid(&ours, &theirs, uid);
}

void linux_tcp_keepalive(int fd, int idle_seconds)
{
    int on = 1, probes = 4, interval = idle_seconds / 2;

    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof idle_seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof interval);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &probes, sizeof probes);
}

char *linux_own_path(void)
{
    return realpath("/proc/self/exe", NULL);
}
