/*
 * What the process holds on its clients' behalf, and for whom. Counting never fails: whoever is
 * able to refuse something asks first whether there is room. Only the main thread may touch these.
 */
#ifndef BASE_SHARE_H
#define BASE_SHARE_H

#include "base/error.h"

enum supply {
    SUPPLY_BYTES,
    SUPPLY_CONNECTIONS, /* of clients that are being served, and one for each call to a server */
    SUPPLY_AUDIT_LINES, /* that are promised to calls under way */
    SUPPLY_COUNT,
};

/* There is none until this is called. */
void supply_set_limit(enum supply supply, size_t limit);
size_t supply_limit(enum supply supply);

/* By all shares together. */
size_t supply_held(enum supply supply);

/* One party's holdings. It lasts while it is retained or holds anything. */
struct share;

/* Retains the one share that has this id. */
NEVER_NULL struct share *share_open(const char *id);
NEVER_NULL struct share *share_retain(struct share *share);
void share_release(struct share *share);

/* These two last for ever. The user has no rivals, and so may take all that there is. */
NEVER_NULL struct share *share_of_user(void);
NEVER_NULL struct share *share_of_strangers(void);

void share_take(struct share *share, enum supply supply, size_t amount);
void share_give_back(struct share *share, enum supply supply, size_t amount);
size_t share_held(const struct share *share, enum supply supply);

/*
 * Nobody may hold more than three times what is then left for the others. So one party alone can
 * use most of a limit, and yet a newcomer finds room beside several greedy ones.
 */
bool share_has_room(const struct share *share, enum supply supply, size_t more);

static inline bool share_is_overdrawn(const struct share *share)
{
    return !share_has_room(share, SUPPLY_BYTES, 0);
}

enum { SHORTAGE_REPORT_MS = 10 * 1000 }; /* between lines in the log */

/* Says that there is no room and what to do about it, and now and then tells the log too. */
void share_report_full(const struct share *share, enum supply supply, struct error *err);

#endif
