#ifndef CONFIG_SCHEMA_SERVERS_FILE_H
#define CONFIG_SCHEMA_SERVERS_FILE_H

#include "config/config.h"
#include "config/syntax/node.h"

/* Adds the entries under every root key that some client uses. client.json must have been read. */
void servers_file_read(const struct node *root, struct config *config);

/* opencode says "scope" for "scopes". Accepts any value, or NULL. */
void opencode_adopt_scope(json_t *oauth);

#endif
