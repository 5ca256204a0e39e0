/*
 * With $TEST_TRANSCRIPT set, tests append to that file what may hold their secrets, and what
 * sidekey showed. tests/interop/harness/leaks/search-unit-tests.js then looks for the first in the
 * second.
 */
#ifndef TESTS_UNIT_SUPPORT_TRANSCRIPT_H
#define TESTS_UNIT_SUPPORT_TRANSCRIPT_H

#include "base/span.h"

/* Settings, or what passes between sidekey and a server: JSON, a form or a header line. */
void transcript_private(struct span text);

/* What a client or a terminal got. */
void transcript_public(struct span text);

#endif
