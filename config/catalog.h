/* What a config owns, and the means to build one. Only config/ includes this. */
#ifndef CONFIG_CATALOG_H
#define CONFIG_CATALOG_H

#include "config/config.h"
#include "config/syntax/arena.h"

/* Empty, with one reference. */
NEVER_NULL struct config *catalog_new(void);

/*
 * Has the settings and entries of `old`, but neither its policies nor what they did to the entries.
 * It keeps the config that read them alive, and no other.
 */
NEVER_NULL struct config *catalog_borrow(struct config *old);

/* Adds a policy to a borrowed config, which retains its owner. Accepts NULL. */
void catalog_borrow_policy(struct config *config, const struct policy *policy);

/* Owns every string and list in the config. */
struct arena *catalog_pool(struct config *config);

/* Appends a blank entry under a name that is free. Earlier entries may move. */
NEVER_NULL struct server_config *catalog_add(struct config *config, const char *name);

struct server_config *catalog_find(const struct config *config, const char *name);

void catalog_skip(struct config *config, const char *name, const char *why);

#endif
