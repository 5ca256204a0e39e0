/*
 * Makes a run depend on its input alone. The steady clock moves only when it is told to, a worker's
 * job runs on the loop, and nothing waits for the disk.
 */
#ifndef TESTS_FUZZ_SUPPORT_PACE_H
#define TESTS_FUZZ_SUPPORT_PACE_H

#include <stdint.h>

/* Runs the loop until it has nothing left to do. */
void pace_settle(void);

/* Lets this much time pass, in one jump. */
void pace_wait(int64_t ms);

#endif
