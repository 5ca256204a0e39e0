#include "config/config.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/system/file.h"
#include "config/catalog.h"
#include "config/choice.h"
#include "config/fingerprint.h"
#include "config/places.h"
#include "config/policy/policy.h"
#include "config/policy/policy_file.h"
#include "config/schema/client_file.h"
#include "config/schema/servers_file.h"
#include "config/syntax/jsonc.h"

struct file_kind {
    const char *name, *option;
    char *(*default_place)(void);
    json_t *(*parse)(const char *file, struct span text, struct error *err);
    void (*read)(const struct node *root, struct config *config);
};

static const struct file_kind client_file = {"client.json", "--client-config", place_of_client,
                                             jsonc_parse, client_file_read};
static const struct file_kind servers_file = {"mcp.json", "--config", place_of_servers,
                                              jsonc_parse_marking, servers_file_read};
static const struct file_kind policy_file = {"policy.json", "--policy", NULL, jsonc_parse,
                                             policy_file_read};
static const struct file_kind system_policy_file = {"policy, or be removed", "that path", NULL,
                                                    jsonc_parse, policy_file_read_system};

/* Null for a file that need not exist, and does not. */
static json_t *parse_file(const struct file_kind *kind, const char *path, bool required,
                          struct error *err)
{
    SCOPED_BUF text = buf_with_limit(CONFIG_FILE_MAX);
    int problem = file_read(path, &text);

    if (problem == 0)
        return kind->parse(path, buf_span(&text), err);
    if (!required && (problem == ENOENT || problem == ENOTDIR))
        return json_null();
    error_set(err, REASON_CONFIG_ERROR, "%s: cannot read it: %s; %s must name a readable %s", path,
              strerror(problem), kind->option, kind->name);
    return NULL;
}

/* Only the system policy is named and yet may be absent. A link to nothing is not absence. */
static bool is_required(const struct file_kind *kind, const char *given)
{
    struct stat info;

    return given != NULL && (kind != &system_policy_file || lstat(given, &info) == 0);
}

/* Sets *shown, the config's own record of the path, before the reading that may cite it. */
static bool load_file(const struct file_kind *kind, const char *given, const char *text,
                      char **shown, struct config *config, struct error *err)
{
    struct arena *arena = catalog_pool(config);
    SCOPED char *path = given != NULL ? place_resolve(NULL, given) : kind->default_place();
    SCOPED char *folder = path != NULL ? place_folder_of(path) : NULL;
    json_auto_t *root = NULL;

    *shown = arena_keep(arena, xstrdup(path != NULL ? path : kind->name));
    if (text != NULL)
        root = kind->parse(*shown, span_of(text), err);
    else
        root = path != NULL ? parse_file(kind, path, is_required(kind, given), err) : json_null();
    if (root == NULL)
        return false;

    struct reader reader = {.file = *shown, .folder = folder, .arena = arena};
    kind->read(&(struct node){.reader = &reader, .value = root}, config);
    if (reader.mistake != NULL)
        *err = *reader.mistake;
    return reader.mistake == NULL;
}

static bool load_policy(const struct config_sources *sources, bool is_system, struct config *config,
                        struct error *err)
{
    const char *path = is_system ? sources->system_policy_path : sources->policy_path;
    char *shown;

    if (path == NULL && is_system)
        path = SYSTEM_POLICY_PATH;
    return path == NULL || load_file(is_system ? &system_policy_file : &policy_file, path, NULL,
                                     &shown, config, err);
}

static void bind_servers(struct config *config)
{
    for (size_t i = 0; i < config->server_count; i++) {
        struct server_config *server = &config->servers[i];
        policies_bind(server, catalog_pool(config));
        server->fingerprint = arena_keep(catalog_pool(config), fingerprint_of(server));
    }
}

static bool load(const struct config_sources *sources, struct config *config, struct error *err)
{
    if (!load_policy(sources, true, config, err) || !load_policy(sources, false, config, err) ||
        !load_file(&client_file, sources->client_path, sources->client_text, &config->client_path,
                   config, err) ||
        !load_file(&servers_file, sources->servers_path, sources->servers_text,
                   &config->servers_path, config, err))
        return false;
    if (sources->choice.name_or_url != NULL &&
        (config->chosen = choice_resolve(&sources->choice, config, err)) == NULL)
        return false;
    if (config->idp.problem == NULL)
        config->idp.fingerprint = arena_keep(catalog_pool(config), fingerprint_of_idp(config));
    bind_servers(config);
    return true;
}

struct config *config_load(const struct config_sources *sources, struct error *err)
{
    struct config *config = catalog_new();

    if (load(sources, config, err))
        return config;
    config_release(config);
    return NULL;
}

/* Each is read alone, so that a user's broken policy cannot hold up the system's. */
static bool renew_policy(struct config *config, const struct config *old,
                         const struct config_sources *sources, bool is_system)
{
    struct config *owner = catalog_new();
    struct error unused; /* the load that failed has told of a mistake */
    bool renewed = load_policy(sources, is_system, owner, &unused) && owner->policy_count > 0;

    catalog_borrow_policy(config, policy_of(renewed ? owner : old, is_system));
    config_release(owner);
    return renewed;
}

struct config *config_renew_policies(struct config *old, const struct config_sources *sources)
{
    struct config *config = catalog_borrow(old);
    bool renewed = renew_policy(config, old, sources, true);

    renewed |= renew_policy(config, old, sources, false);
    if (!renewed) {
        config_release(config);
        return NULL;
    }
    bind_servers(config);
    return config;
}
