/* Describing holders whose records have been read. Nothing here is a secret. */
#ifndef AUTH_BROKER_ACCOUNT_STATUS_H
#define AUTH_BROKER_ACCOUNT_STATUS_H

#include "auth/grant/holder.h"

/* `notice` is that of the sign-in under way, or NULL. */
NEVER_NULL json_t *status_of_idp(const struct holder *idp, const json_t *notice);

/* `holder` is NULL for an entry with a problem. */
NEVER_NULL json_t *status_of_server(const struct server_config *server, const struct holder *holder,
                                    const json_t *notice);

/* See account_details(). A NULL holder adds nothing. */
void status_add_details(json_t *status, const struct holder *holder);

#endif
