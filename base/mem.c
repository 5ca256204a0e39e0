#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system/linux.h"

static void *or_die(void *ptr)
{
    if (ptr == NULL) {
        fputs("sidekey: out of memory\n", stderr);
        abort();
    }
    return ptr;
}

void *xmalloc(size_t size)
{
    return or_die(malloc(size > 0 ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return or_die(calloc(count > 0 ? count : 1, size));
}

void *xreallocarray(void *ptr, size_t count, size_t size)
{
    return or_die(reallocarray(ptr, count > 0 ? count : 1, size));
}

char *xstrndup(const char *text, size_t len)
{
    return or_die(strndup(len > 0 ? text : "", len));
}

char *xstrdup(const char *text)
{
    return text != NULL ? or_die(strdup(text)) : NULL;
}

/* Measured first: vasprintf would leave copies of secrets in the blocks that it outgrows. */
char *xvasprintf(const char *format, va_list args)
{
    va_list trial;

    va_copy(trial, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, trial) + 1;
    va_end(trial);

    char *text = xmalloc(size);
    vsnprintf(text, size, format, args);
    return text;
}

char *xasprintf(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    return text;
}

void secret_free(void *ptr)
{
    if (ptr == NULL)
        return;
    explicit_bzero(ptr, linux_block_size(ptr));
    free(ptr);
}

void *secret_realloc(void *old, size_t size)
{
    void *grown = xmalloc(size);

    if (old != NULL) {
        size_t had = linux_block_size(old);
        memcpy(grown, old, had < size ? had : size);
        secret_free(old);
    }
    return grown;
}

void secret_replace(char **slot, const char *text)
{
    char *copy = xstrdup(text); /* first, as `text` may be what the slot holds */

    secret_free(*slot);
    *slot = copy;
}

void secret_cleanup(char **slot)
{
    secret_free(*slot);
}
