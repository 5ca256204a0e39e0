#include "proxy/exchange/room.h"

#include "net/http/server.h"

enum { SMALL_ANSWER_MAX = 4096 }; /* is never refused, so quiet streams outlast a shortage */

bool exchange_take_connection(struct exchange *x, struct error *err)
{
    struct share *share = caller_share(x->caller);
    bool has_room = share_has_room(share, SUPPLY_CONNECTIONS, 1);

    if (!has_room) {
        share_report_full(share, SUPPLY_CONNECTIONS, err);
        error_prefix(err, "calling %s", x->route->server->name);
    }
    share_take(share, SUPPLY_CONNECTIONS, 1);
    buf_bill(&x->headers.records, share);
    http_review_room();
    return has_room;
}

void exchange_give_back_connection(const struct exchange *x)
{
    share_give_back(caller_share(x->caller), SUPPLY_CONNECTIONS, 1);
}

bool exchange_may_hold(const struct exchange *x, const struct buf *held, size_t more,
                       struct error *err)
{
    const struct share *share = caller_share(x->caller);

    if (held->len + more <= SMALL_ANSWER_MAX || share_has_room(share, SUPPLY_BYTES, more))
        return true;
    share_report_full(share, SUPPLY_BYTES, err);
    return fail(err, REASON_OUTCOME_UNKNOWN,
                "reading %s's answer: it was dropped, and the call may have run: %s",
                x->route->server->name, err->message);
}
