/* `sidekey COMMAND --help`, from the command table. */
#ifndef CLI_HELP_USAGE_H
#define CLI_HELP_USAGE_H

#include "cli/command.h"

void usage_print(const struct command *command);

#endif
