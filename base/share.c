#include "base/share.h"

#include <assert.h>
#include <stdint.h>
#include <uthash.h>

#include "base/event/clock.h"
#include "base/log.h"

enum { HELD_PER_FREE = 3, RETRY_SECONDS = 1 };

struct share {
    size_t held[SUPPLY_COUNT];
    size_t references;
    char *id;
    UT_hash_handle hh;
};

static struct {
    const char *name, *setting;
    size_t limit, held;
    int64_t quiet_until_ms;
} supplies[SUPPLY_COUNT] = {
    [SUPPLY_BYTES] = {"buffered bytes", "proxy.maxBufferedBytes", SIZE_MAX, 0, 0},
    [SUPPLY_CONNECTIONS] = {"connections", "proxy.maxConnections and the limit on open files",
                            SIZE_MAX, 0, 0},
    [SUPPLY_AUDIT_LINES] = {"audit lines", "the number of replicas", SIZE_MAX, 0, 0},
};

static struct share *by_id;
static struct share user = {.references = 1}, strangers = {.references = 1};

void supply_set_limit(enum supply supply, size_t limit)
{
    supplies[supply].limit = limit;
}

size_t supply_limit(enum supply supply)
{
    return supplies[supply].limit;
}

size_t supply_held(enum supply supply)
{
    return supplies[supply].held;
}

struct share *share_open(const char *id)
{
    struct share *share = NULL;

    HASH_FIND_STR(by_id, id, share);
    if (share == NULL) {
        share = xcalloc(1, sizeof *share);
        share->id = xstrdup(id);
        HASH_ADD_KEYPTR(hh, by_id, share->id, strlen(id), share);
    }
    return share_retain(share);
}

struct share *share_retain(struct share *share)
{
    share->references++;
    return share;
}

static void free_if_unused(struct share *share)
{
    if (share->references > 0)
        return;
    for (int supply = 0; supply < SUPPLY_COUNT; supply++) {
        if (share->held[supply] > 0)
            return;
    }
    HASH_DEL(by_id, share);
    free(share->id);
    free(share);
}

void share_release(struct share *share)
{
    share->references--;
    free_if_unused(share);
}

struct share *share_of_user(void)
{
    return &user;
}

struct share *share_of_strangers(void)
{
    return &strangers;
}

void share_take(struct share *share, enum supply supply, size_t amount)
{
    share->held[supply] += amount;
    supplies[supply].held += amount;
}

void share_give_back(struct share *share, enum supply supply, size_t amount)
{
    assert(amount <= share->held[supply]);
    share->held[supply] -= amount;
    supplies[supply].held -= amount;
    free_if_unused(share);
}

size_t share_held(const struct share *share, enum supply supply)
{
    return share->held[supply];
}

bool share_has_room(const struct share *share, enum supply supply, size_t more)
{
    size_t limit = supplies[supply].limit, held = supplies[supply].held;

    if (held > limit || more > limit - held)
        return false;
    size_t own = share->held[supply] + more, left = limit - held - more;
    return share == &user || (own + HELD_PER_FREE - 1) / HELD_PER_FREE <= left;
}

void share_report_full(const struct share *share, enum supply supply, struct error *err)
{
    const char *name = supplies[supply].name, *setting = supplies[supply].setting;
    const char *holder = share == &user ? "the user" : share->id != NULL ? share->id : "strangers";

    error_set(err, REASON_RATE_LIMITED,
              "%s no room for more %s; try again when other calls have ended, or raise %s",
              share->id != NULL ? "your share of sidekey has" : "sidekey has", name, setting);
    err->retry_after = RETRY_SECONDS;
    if (clock_steady_ms() < supplies[supply].quiet_until_ms)
        return;
    supplies[supply].quiet_until_ms = clock_steady_ms() + SHORTAGE_REPORT_MS;
    log_warn("short of room: %zu of %zu %s are in use, %zu of them for %s; see %s",
             supplies[supply].held, supplies[supply].limit, name, share->held[supply], holder,
             setting);
}
