/* What the kinds of holder share. Private to this folder. */
#ifndef AUTH_GRANT_HOLDER_INTERNAL_H
#define AUTH_GRANT_HOLDER_INTERNAL_H

#include "auth/grant/holder.h"

/* holder.c */
NEVER_NULL struct holder *holder_new(struct realm *realm, struct config *config,
                                     const struct client_config *client);
void holder_take_entry_headers(struct holder *holder);
void holder_tell_watchers(void *arg); /* the holder */

/* names.c. Sets `key` and `grant_member`. */
void holder_name_record(struct holder *holder);

/* id_token_file.c. Reads the file now, and again for as long as the holder lives. */
void holder_poll_file(void *arg); /* the IdP's holder */

/* per_caller.c */

/* Sees to those of the `changes` that are not for the caller's own slot, and removes the pin. */
void holder_save_for_caller(struct holder *holder, json_t *changes);

/* Whether it has a `kept` grant that no sign-out or ceiling has voided. */
bool holder_keeps_grant(const struct holder *holder);

#endif
