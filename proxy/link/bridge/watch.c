#include "proxy/link/bridge/watch.h"

#include <assert.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text/json.h"
#include "proxy/link/stateless/stateless.h"
#include "proxy/message/reply.h"

static const struct {
    const char *capability, *filter;
} list_kinds[] = {
    {"tools", "toolsListChanged"},
    {"prompts", "promptsListChanged"},
    {"resources", "resourcesListChanged"},
};

/* Owned by the watch, as its `live` or its `opening`. */
struct stream {
    struct call call;
    struct watch *watch;
    struct draft request;
};

static void stream_close(struct stream **slot)
{
    struct stream *stream = *slot;

    if (stream == NULL)
        return;
    stream->watch->inner->ops->cancel(stream->watch->inner, &stream->call);
    draft_free(&stream->request);
    free(stream);
    *slot = NULL;
}

static void apply(json_t *uris, const struct watch_change *change)
{
    if (change->subscribes)
        json_object_set_new(uris, json_string_value(change->uri), json_true());
    else
        json_object_del(uris, json_string_value(change->uri));
}

static void detach(struct watch *watch, struct watch_change *change)
{
    TAILQ_REMOVE(&watch->changes, change, link);
    watch->change_count--;
    json_decref(change->uri);
    change->uri = NULL;
}

/*
 * Ends every change. A subscription that is not a key of `granted` gets `failure`. Leaving one
 * always succeeds.
 */
static void settle_changes(struct watch *watch, const json_t *granted,
                           const struct outcome *failure)
{
    for (struct watch_change *change; (change = TAILQ_FIRST(&watch->changes)) != NULL;) {
        bool made = !change->subscribes || json_object_get(granted, json_string_value(change->uri));

        if (made)
            apply(watch->uris, change);
        watch->outdated |= made;
        detach(watch, change);
        change->on_done(change, made ? NULL : failure);
    }
}

/* The keys are the URIs that would be watched if every change were made. */
static json_t *wanted_uris(const struct watch *watch)
{
    json_t *uris = json_copy(watch->uris);
    const struct watch_change *change;

    TAILQ_FOREACH(change, &watch->changes, link)
        apply(uris, change);
    return uris;
}

static json_t *wanted_filter(const struct watch *watch)
{
    json_auto_t *uris = wanted_uris(watch), *list = json_array();
    json_t *filter = json_object();

    for (size_t i = 0; i < COUNT_OF(list_kinds); i++) {
        if (watch->lists & 1U << i)
            json_object_set_new(filter, list_kinds[i].filter, json_true());
    }
    for (void *at = json_object_iter(uris); at != NULL; at = json_object_iter_next(uris, at))
        json_array_append_new(list, json_string(json_object_iter_key(at)));
    if (json_array_size(list) > 0)
        json_object_set(filter, "resourceSubscriptions", list);
    return filter;
}

/* What the server has granted of the changes, given the filter that it acknowledged. */
static json_t *granted_uris(const struct watch *watch, struct span filter)
{
    struct span listed = lexer_member(filter, "resourceSubscriptions");
    json_auto_t *wanted = wanted_uris(watch);
    json_t *granted = json_object();
    const struct watch_change *change;

    /* One at a time: as a tree, a server's list could take many times its size. */
    for (struct span item = {0}; lexer_next_element(listed, &item);) {
        json_auto_t *uri =
            is_string(item) ? json_loadb(item.ptr, item.len, JSON_DECODE_ANY, NULL) : NULL;
        if (json_object_get(wanted, json_string_value(uri)) != NULL)
            json_object_set_new(granted, json_string_value(uri), json_true());
    }

    /* One that a later change undid was never asked for, and cannot have been refused. */
    TAILQ_FOREACH(change, &watch->changes, link) {
        if (json_object_get(wanted, json_string_value(change->uri)) == NULL)
            json_object_set_new(granted, json_string_value(change->uri), json_true());
    }
    return granted;
}

/* The server now honours `filter`, on the stream that was opening if there is one. */
static void take_over(struct watch *watch, struct span filter)
{
    json_auto_t *granted = granted_uris(watch, filter);
    struct error err;

    error_set(&err, REASON_UPSTREAM_ERROR,
              "subscribing at %s: it does not report changes to this resource; read it instead",
              watch->route->server->name);
    settle_changes(watch, granted, &(struct outcome){.kind = OUTCOME_FAILED, .failure = &err});
    stream_close(&watch->live);
    watch->live = watch->opening;
    watch->opening = NULL;
    watch->outdated = false;
    if (is_object(filter) && !object_next(filter, &(struct property){0}))
        stream_close(&watch->live);
}

static void on_stream_message(struct call *call, const struct message *message)
{
    struct stream *stream = CONTAINER_OF(call, struct stream, call);
    struct watch *watch = stream->watch;

    if (message_is(message, "notifications/subscriptions/acknowledged")) {
        if (stream != watch->opening)
            return;
        if (watch->live == NULL)
            backoff_succeeded(&watch->backoff);
        take_over(watch, lexer_member(message->members[MEMBER_PARAMS], "notifications"));
    } else if (!message_is(message, "notifications/cancelled")) { /* that is about our request */
        watch->outer->on->on_message(message, watch->outer->arg);
    }
}

static void open_stream(void *arg);

static void open_later(struct watch *watch, const struct outcome *outcome)
{
    int64_t delay_ms = backoff_at_least(&watch->backoff, outcome->failure->retry_after);

    log_debug("%s subscriptions/listen: trying again in %lld ms", watch->route->server->name,
              (long long)delay_ms);
    timer_start(&watch->timer, delay_ms, open_stream, watch);
}

static void lose_stream(struct watch *watch, struct stream **slot, const struct outcome *outcome)
{
    if (slot == &watch->opening)
        settle_changes(watch, NULL, outcome);
    stream_close(slot);

    if (error_code_of(outcome->rpc_error) == RPC_METHOD_NOT_FOUND)
        log_info("%s has no subscriptions/listen, so its changes are not reported",
                 watch->route->server->name);
    else if ((watch->live == NULL || watch->outdated) && watch->opening == NULL &&
             !timer_running(&watch->timer))
        open_later(watch, outcome);
}

static void on_stream_end(struct call *call, const struct call_result *result)
{
    struct stream *stream = CONTAINER_OF(call, struct stream, call);
    struct watch *watch = stream->watch;
    struct error err;
    struct outcome outcome = {.kind = OUTCOME_FAILED, .failure = &err};

    if (result->outcome != NULL)
        outcome = *result->outcome;
    else if (result->answer != NULL && is_object(result->answer->members[MEMBER_ERROR]))
        outcome = stateless_refusal(watch->route, result->answer->members[MEMBER_ERROR], &err);
    else
        error_set(&err, REASON_UPSTREAM_ERROR,
                  "subscribing at %s: it ended the stream at once; try again later",
                  watch->route->server->name);
    lose_stream(watch, stream == watch->opening ? &watch->opening : &watch->live, &outcome);
}

static void open_stream(void *arg)
{
    static const struct call_events events = {on_stream_message, on_stream_end};
    struct watch *watch = arg;
    json_auto_t *filter = wanted_filter(watch);
    SCOPED_BUF params = buf_with_limit(stateless_message_max(watch->route));
    struct error err;

    if (json_object_size(filter) == 0) {
        take_over(watch, SPAN("{}"));
        return;
    }

    /* A change that the client asked for is use of the server, which a reconnect is not. */
    struct stream *stream = watch->opening = xcalloc(1, sizeof *stream);
    struct id id = id_next(watch->ids);
    stream->watch = watch;
    stream->call = (struct call){
        .on = &events, .message = &stream->request.message, .background = watch->change_count == 0};
    stream->request.text = buf_with_limit(params.limit);
    buf_puts(&params, "{\"notifications\":");
    json_put(&params, filter);
    object_end(&params);
    client_put_request(watch->client, &stream->request.text, span_of(id.json),
                       "subscriptions/listen", buf_span(&params));
    stream->request.text.failed |= params.failed;
    if (draft_finish(&stream->request, &err)) {
        stateless_send_as_marked(watch->inner, &stream->call);
        return;
    }
    error_prefix(&err, "subscribing at %s", watch->route->server->name);
    lose_stream(watch, &watch->opening, &(struct outcome){.kind = OUTCOME_FAILED, .failure = &err});
}

/* Changes that come in one turn of the loop share a stream. */
static void reopen(struct watch *watch)
{
    stream_close(&watch->opening);
    timer_start(&watch->timer, 0, open_stream, watch);
}

void watch_open(struct watch *watch)
{
    watch->uris = json_object();
    TAILQ_INIT(&watch->changes);
}

void watch_reset(struct watch *watch, struct span capabilities)
{
    watch->offered_lists = watch->lists = 0;
    watch->backoff = (struct backoff){0};
    for (size_t i = 0; i < COUNT_OF(list_kinds); i++) {
        struct span capability = lexer_member(capabilities, list_kinds[i].capability);
        if (span_is(lexer_member(capability, "listChanged"), "true"))
            watch->offered_lists |= 1U << i;
    }
    json_object_clear(watch->uris);
    stream_close(&watch->live);
    reopen(watch);
}

void watch_lists(struct watch *watch)
{
    if (watch->lists == watch->offered_lists)
        return;
    watch->lists = watch->offered_lists;
    watch->outdated = true;
    reopen(watch);
}

const char *watch_change_start(struct watch *watch, struct watch_change *change, struct span uri,
                               bool subscribes)
{
    if (subscribes && json_object_size(watch->uris) + watch->change_count >= SUBSCRIPTIONS_MAX)
        return "there are too many subscriptions; unsubscribe from some first";
    if (is_string(uri) && uri.len <= URL_MAX)
        change->uri = json_loadb(uri.ptr, uri.len, JSON_DECODE_ANY, NULL);
    if (change->uri == NULL)
        return "\"uri\" must be a string of at most 8 kB";
    change->subscribes = subscribes;
    TAILQ_INSERT_TAIL(&watch->changes, change, link);
    watch->change_count++;
    reopen(watch);
    return NULL;
}

void watch_change_cancel(struct watch *watch, struct watch_change *change)
{
    if (change->uri == NULL)
        return;
    detach(watch, change);
    reopen(watch);
}

void watch_close(struct watch *watch)
{
    assert(TAILQ_EMPTY(&watch->changes));
    timer_stop(&watch->timer);
    stream_close(&watch->opening);
    stream_close(&watch->live);
    json_decref(watch->uris);
}
