#include "base/runtime.h"

#include <curl/curl.h>
#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/event/loop.h"
#include "base/event/worker.h"
#include "base/mem.h"

void runtime_init(void)
{
    /* A dump would hold every token. Linux pipes one to a crash reporter at any limit but 1. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a file at its size limit fails a write, as a full disk does */
    json_set_alloc_funcs(xmalloc, secret_free);
    curl_global_init_mem(CURL_GLOBAL_DEFAULT, xmalloc, secret_free, secret_realloc, xstrdup,
                         xcalloc);
}

void runtime_fini(void)
{
    worker_drain();
    loop_free();
    curl_global_cleanup();
}
