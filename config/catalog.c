#include "config/catalog.h"

#include <jansson.h>
#include <stdlib.h>

#include "config/policy/policy.h"

struct catalog {
    struct arena arena;
    json_t *positions;     /* a hash table from each name to its index in `servers` */
    struct config *lender; /* see catalog_borrow() */
};

struct config *catalog_new(void)
{
    struct config *config = xcalloc(1, sizeof *config);

    config->references = 1;
    config->catalog = xcalloc(1, sizeof *config->catalog);
    config->catalog->positions = json_object();
    return config;
}

struct config *catalog_borrow(struct config *old)
{
    struct config *lender = old->catalog->lender != NULL ? old->catalog->lender : old;
    struct config *config = xmalloc(sizeof *config);

    *config = *lender;
    config->references = 1;
    config->policy_count = 0;
    config->catalog = xmalloc(sizeof *config->catalog);
    *config->catalog = (struct catalog){.positions = json_incref(lender->catalog->positions),
                                        .lender = config_retain(lender)};
    config->servers = NULL;
    if (lender->server_count > 0)
        config->servers = xreallocarray(NULL, lender->server_count, sizeof *config->servers);
    for (size_t i = 0; i < lender->server_count; i++) {
        config->servers[i] = lender->servers[i];
        config->servers[i].config = config;
        policies_unbind(&config->servers[i]);
    }
    if (lender->chosen != NULL)
        config->chosen = config->servers + (lender->chosen - lender->servers);
    return config;
}

void catalog_borrow_policy(struct config *config, const struct policy *policy)
{
    if (policy == NULL)
        return;
    config_retain(policy->owner);
    config->policies[config->policy_count++] = policy;
}

struct arena *catalog_pool(struct config *config)
{
    return &config->catalog->arena;
}

static char *keep_copy(struct config *config, const char *text)
{
    return arena_keep(catalog_pool(config), xstrdup(text));
}

/* An array's capacity is its count rounded up to a power of two. */
static void *with_room_for_one_more(void *items, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;

    return full ? xreallocarray(items, count > 0 ? count * 2 : 1, size) : items;
}

struct server_config *catalog_add(struct config *config, const char *name)
{
    size_t at = config->server_count++;

    config->servers = with_room_for_one_more(config->servers, at, sizeof *config->servers);
    config->servers[at] = (struct server_config){.config = config, .name = keep_copy(config, name)};
    json_object_set_new_nocheck(config->catalog->positions, name, json_integer((json_int_t)at));
    return &config->servers[at];
}

struct server_config *catalog_find(const struct config *config, const char *name)
{
    const json_t *at = json_object_get(config->catalog->positions, name);

    return at != NULL ? &config->servers[json_integer_value(at)] : NULL;
}

void catalog_skip(struct config *config, const char *name, const char *why)
{
    struct pair_list *skipped = &config->skipped;

    skipped->items = with_room_for_one_more(skipped->items, skipped->count, sizeof *skipped->items);
    skipped->items[skipped->count++] =
        (struct pair){keep_copy(config, name), keep_copy(config, why)};
}

const struct server_config *config_find(const struct config *config, const char *name)
{
    return catalog_find(config, name);
}

struct config *config_retain(struct config *config)
{
    config->references++;
    return config;
}

void config_release(struct config *config)
{
    if (config == NULL || --config->references > 0)
        return;
    if (config->catalog->lender != NULL) {
        for (size_t i = 0; i < config->policy_count; i++)
            config_release(config->policies[i]->owner);
        config_release(config->catalog->lender);
    } else {
        for (size_t i = 0; i < config->server_count; i++)
            url_free(config->servers[i].url);
        free(config->skipped.items);
    }
    free(config->servers);
    json_decref(config->catalog->positions);
    arena_free(&config->catalog->arena);
    free(config->catalog);
    free(config);
}
