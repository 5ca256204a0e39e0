/* Where a sidekey on this machine is reached. */
#ifndef CLI_LOCAL_H
#define CLI_LOCAL_H

#include "cli/command.h"

/* client.json alone: a running proxy outlives a slip in the other files, and is still well. */
struct config *local_settings(const struct invocation *invocation, struct error *err);

/* The origin of a TCP listen address, with loopback for a wildcard. Else NULL. Free it. */
char *local_origin(const char *listen, bool tls);

/* Whether `url`, which may be NULL, is a server's URL at a sidekey that listens there. */
bool local_serves(const char *listen, const char *url);

#endif
