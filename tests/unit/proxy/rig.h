/* A whole proxy on the test's own loop, before a mock server. In all JSON here, ' stands for ". */
#ifndef TESTS_UNIT_PROXY_RIG_H
#define TESTS_UNIT_PROXY_RIG_H

#include "cli/context.h"
#include "proxy/proxy.h"
#include "tests/unit/support/client.h"
#include "tests/unit/support/mock.h"
#include "tests/unit/support/support.h"

#define CALL(id) "{'jsonrpc':'2.0','id':" #id ",'method':'tools/call','params':{'name':'echo'}}"
#define LIST(id) "{'jsonrpc':'2.0','id':" #id ",'method':'tools/list'}"
#define PING(id) "{'jsonrpc':'2.0','id':" #id ",'method':'ping'}"
#define RESULT(id) "{'jsonrpc':'2.0','id':" #id ",'result':{}}"
#define CANCEL(id)                                                                                 \
    "{'jsonrpc':'2.0','method':'notifications/cancelled','params':{'requestId':" #id "}}"
#define INITIALIZE                                                                                 \
    "{'jsonrpc':'2.0','id':0,'method':'initialize','params':{'protocolVersion':'2025-11-25',"      \
    "'capabilities':{},'clientInfo':{'name':'test','version':'1'}}}"
#define INITIALIZED "{'jsonrpc':'2.0','method':'notifications/initialized'}"
#define NOTICE(text)                                                                               \
    "{'jsonrpc':'2.0','method':'notifications/message','params':{'data':'" text "'}}"

enum { RIG_HELD_MAX = 256, RIG_CLIENTS_MAX = 256 };

/* A request that the mock has, and that the test is to answer. */
struct held {
    struct http_request *request; /* NULL once it is answered or gone */
    const struct mock_call *call;
    bool gone, congested;
};

struct rig {
    struct mock *upstream;
    struct config_sources sources;
    struct context context;
    struct proxy *proxy;

    struct held held[RIG_HELD_MAX];
    size_t held_count, held_taken;
    struct client *clients[RIG_CLIENTS_MAX];
    size_t client_count;
};

/* Only the mock is running. Requests to its /mcp are held until the test gives it another route. */
struct rig *rig_new(void);

/* Starts the proxy on these files' contents. `settings` may be NULL. */
void rig_serve(struct rig *rig, const char *servers, const char *settings);

/* Replaces either file, unless it is NULL, and has the proxy take both anew. */
void rig_reload(struct rig *rig, const char *servers, const char *settings);

/* Both, with one entry, "wiki", that is the mock's /mcp without OAuth and has these further keys.
 */
struct rig *rig_start(const char *entry_keys);
const char *rig_servers(const struct rig *rig, const char *path, const char *entry_keys);

/* Also frees its clients. */
void rig_free(struct rig *rig);

/* Each sends on a new connection, and does not wait. */
struct client *rig_request(struct rig *rig, const char *method, const char *path,
                           const char *headers, const char *json);
struct client *rig_post(struct rig *rig, const char *headers, const char *json);

void rig_hang_up(struct rig *rig, struct client *client);

/* Holds requests to another of the mock's paths too. */
void rig_hold(struct rig *rig, const char *path);

/* Waits for the next request that the mock holds. */
struct held *rig_next(struct rig *rig);

/* Shows that no further request comes. */
void rig_expect_quiet(struct rig *rig);

/* `headers` are "name: value" lines, or NULL. With `json`, the type is application/json. */
void held_reply(struct held *held, int status, const char *headers, const char *json);
void held_begin(struct held *held, const char *headers, int64_t length);
void held_begin_stream(struct held *held, const char *headers);
void held_write(struct held *held, const char *text);
void held_end(struct held *held);
void held_cut(struct held *held);

/* Plays an HTTP+SSE server through a pending initialize, and returns its stream. */
struct held *rig_greet_over_sse(struct rig *rig);

const char *held_header(const struct held *held, const char *name);
const char *held_body(const struct held *held);

/* Awaits HTTP 200 with sidekey's error for this reason, and returns the body. */
const char *expect_failure(struct client *client, const char *reason);

#endif
