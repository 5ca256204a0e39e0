/* What an exchange takes of its caller's share of the connections and the buffered bytes. */
#ifndef PROXY_EXCHANGE_ROOM_H
#define PROXY_EXCHANGE_ROOM_H

#include "proxy/exchange/exchange.h"

/*
 * It counts from start to finish, parked or not, as any moment may find it needing a socket. It is
 * to be given back even if there was no room.
 */
MUST_CHECK bool exchange_take_connection(struct exchange *x, struct error *err);
void exchange_give_back_connection(const struct exchange *x);

/*
 * Whether its owner may keep what it has `held` of the answer, and `more`. If not, `err` is what
 * to fail the exchange with.
 */
bool exchange_may_hold(const struct exchange *x, const struct buf *held, size_t more,
                       struct error *err);

#endif
