/* The link to a Streamable HTTP server that has `initialize`: sessions, the GET stream, resuming.
 */
#include "base/event/backoff.h"
#include "base/log.h"
#include "base/text/field.h"
#include "proxy/link/farewell.h"
#include "proxy/link/flight.h"
#include "proxy/message/lexer.h"

enum { RESUMES_MAX = 6 }; /* in a row that bring no stream */

struct streamable {
    struct link link;
    struct fleet fleet;
    struct headers session; /* its id and revision, for every request after `initialize` */
    unsigned handshakes;

    struct flight listener;
    struct timer relisten;
    struct backoff backoff;
    bool listener_worked;
};

/* A call, from its POST through any GETs that resume its stream. */
struct pending {
    struct flight flight;
    struct streamable *owner;
    struct call *call;
    unsigned handshake; /* the one whose session it was sent in */
    bool in_session, has_run;
    struct timer resume;
    struct backoff backoff;
    unsigned resumes;
};

static struct streamable *streamable_of(struct link *link)
{
    return CONTAINER_OF(link, struct streamable, link);
}

static bool has_session(const struct streamable *s)
{
    return headers_get(&s->session, "mcp-session-id") != NULL;
}

/* Servers that should answer 404 to an unknown session often answer one of these, and say why. */
static bool hints_session_gone(const struct outcome *outcome)
{
    return (outcome->status == 400 || outcome->status == 503) && outcome->body.len > 0 &&
           strcasestr(outcome->body.ptr, "session") != NULL;
}

static bool says_session_gone(const struct outcome *outcome)
{
    return outcome->status == 404 && !outcome_has_code(outcome, "-32601");
}

/* A server may close a stream on purpose, and say when to come back. */
static int64_t reconnect_delay(const struct flight *flight, const struct outcome *outcome,
                               struct backoff *backoff)
{
    int64_t delay = backoff_next(backoff);

    if (outcome->kind == OUTCOME_DELIVERED && flight->retry_ms > 0)
        return flight->retry_ms;
    if (outcome->failure != NULL && delay < outcome->failure->retry_after * INT64_C(1000))
        delay = outcome->failure->retry_after * INT64_C(1000);
    return delay > flight->retry_ms ? delay : flight->retry_ms;
}

static void start_listening(void *arg);

static void on_listener_begin(struct flight *flight, const struct headers *headers)
{
    struct streamable *s = CONTAINER_OF(flight, struct streamable, listener);

    (void)headers;
    s->listener_worked = true;
    backoff_succeeded(&s->backoff);
}

static void on_listener_message(struct flight *flight, const struct message *message)
{
    struct streamable *s = CONTAINER_OF(flight, struct streamable, listener);

    if (message->kind != MESSAGE_RESPONSE)
        s->link.on->on_message(message, s->link.arg);
}

static void on_listener_end(struct flight *flight, const struct outcome *outcome)
{
    struct streamable *s = CONTAINER_OF(flight, struct streamable, listener);
    int status = outcome->status;

    if (s->listener_worked && has_session(s) && (status == 404 || hints_session_gone(outcome))) {
        s->link.on->on_lost(s->link.arg);
        return;
    }
    if (status == 405 || status == 204 ||
        (!s->listener_worked && (status / 100 == 2 || status == 400 || status == 404))) {
        log_debug("%s offers no stream for GET", s->fleet.route->server->name);
        return;
    }
    if (status == 400 || status == 404)
        secret_replace(&flight->last_event_id, NULL);
    timer_start(&s->relisten, reconnect_delay(flight, outcome, &s->backoff), start_listening, s);
}

static void start_listening(void *arg)
{
    static const struct flight_events events = {.on_begin = on_listener_begin,
                                                .on_message = on_listener_message,
                                                .on_end = on_listener_end};
    struct streamable *s = arg;

    flight_start(
        &s->listener, &s->fleet, &events,
        &(struct flight_plan){.method = "GET", .headers = &s->session, .background = true});
}

static void stop_listening(struct streamable *s)
{
    timer_stop(&s->relisten);
    flight_stop(&s->listener, false);
    s->listener_worked = false;
}

static struct call *let_go(struct pending *pending, bool answered)
{
    struct call *call = pending->call;

    flight_stop(&pending->flight, answered);
    timer_stop(&pending->resume);
    free_later(pending);
    call->pending = NULL;
    return call;
}

static void end_call(struct pending *pending, const struct call_result *result)
{
    struct call *call = let_go(pending, result->end == CALL_ANSWERED);

    call->on->on_end(call, result);
}

static void note_revision(struct streamable *s, const struct message *answer)
{
    struct span revision = lexer_member(answer->members[MEMBER_RESULT], "protocolVersion");

    if (is_string(revision) && field_name_is_valid(string_inside(revision)))
        headers_add(&s->session, SPAN("mcp-protocol-version"), string_inside(revision));
}

static void take_answer(struct pending *pending, const struct message *answer)
{
    if (message_is_handshake(pending->call->message))
        note_revision(pending->owner, answer);
    end_call(pending, &(struct call_result){.end = CALL_ANSWERED, .answer = answer});
}

static struct pending *pending_of(struct flight *flight)
{
    return CONTAINER_OF(flight, struct pending, flight);
}

static void on_call_begin(struct flight *flight, const struct headers *headers)
{
    struct pending *pending = pending_of(flight);
    const char *id = headers_get(headers, "mcp-session-id");

    if (!pending->has_run && message_is_handshake(pending->call->message) &&
        field_value_is_valid(span_of(id)))
        headers_put(&pending->owner->session, "mcp-session-id", id);
    pending->has_run = true;
    pending->resumes = 0;
    backoff_succeeded(&pending->backoff);
}

static void on_call_message(struct flight *flight, const struct message *message)
{
    struct pending *pending = pending_of(flight);

    if (message->kind != MESSAGE_RESPONSE)
        pending->call->on->on_message(pending->call, message);
    else if (call_is_answered_by(pending->call, message))
        take_answer(pending, message);
}

static void on_call_idle(struct flight *flight)
{
    end_call(pending_of(flight), &(struct call_result){.end = CALL_IDLE});
}

static void on_call_end(struct flight *flight, const struct outcome *outcome);

static const struct flight_events call_events = {
    .on_begin = on_call_begin,
    .on_message = on_call_message,
    .on_idle = on_call_idle,
    .on_end = on_call_end,
};

static void end_unanswered(struct pending *pending)
{
    struct unanswered room;
    struct call_result result = call_result_of(pending->call, pending->owner->fleet.route,
                                               &(struct outcome){.kind = OUTCOME_DELIVERED}, &room);

    end_call(pending, &result);
}

static void resume_call(void *arg)
{
    struct pending *pending = arg;

    /* In another session the event id means nothing, or names another stream. */
    if (pending->handshake != pending->owner->handshakes) {
        end_unanswered(pending);
        return;
    }
    flight_start(&pending->flight, &pending->owner->fleet, &call_events,
                 &(struct flight_plan){.method = "GET",
                                       .headers = &pending->owner->session,
                                       .background = pending->call->background});
}

static bool may_resume(const struct pending *pending, const struct outcome *outcome)
{
    bool refused = outcome->status != 0 && outcome->status < 500 && outcome->status != 409;

    /* Resuming would ask a person to sign in, who has just signed out or not come. */
    bool unwanted =
        pending->flight.exchange.withdrawn ||
        (outcome->failure != NULL && outcome->failure->reason == REASON_SIGN_IN_REQUIRED);

    return pending->flight.last_event_id != NULL && !refused && !unwanted &&
           pending->resumes < RESUMES_MAX;
}

static void on_call_end(struct flight *flight, const struct outcome *outcome)
{
    struct pending *pending = pending_of(flight);
    struct streamable *s = pending->owner;
    struct unanswered room;

    if (may_resume(pending, outcome)) {
        pending->resumes++;
        timer_start(&pending->resume, reconnect_delay(flight, outcome, &pending->backoff),
                    resume_call, pending);
        return;
    }

    /* A refused resume is no refusal of the call. */
    if (flight->exchange.message == NULL) {
        end_unanswered(pending);
        return;
    }
    struct call_result result = call_result_of(pending->call, s->fleet.route, outcome, &room);
    if (pending->in_session && says_session_gone(outcome))
        result.end = CALL_SESSION_GONE;
    else if (pending->in_session && hints_session_gone(outcome))
        result.end = CALL_SESSION_DOUBTED;
    if (result.end == CALL_SETTLED &&
        message_is(pending->call->message, "notifications/initialized")) {
        stop_listening(s);
        start_listening(s);
    }
    end_call(pending, &result);
}

static void link_send(struct link *link, struct call *call)
{
    struct streamable *s = streamable_of(link);
    struct pending *pending = xcalloc(1, sizeof *pending);

    if (message_is_handshake(call->message)) {
        stop_listening(s);
        headers_free(&s->session);
        s->handshakes++;
    }
    pending->owner = s;
    pending->call = call;
    pending->handshake = s->handshakes;
    pending->in_session = has_session(s);
    call->pending = pending;
    flight_start(&pending->flight, &s->fleet, &call_events,
                 &(struct flight_plan){.call = call, .headers = &s->session});
}

static enum call_fate link_cancel(struct link *link, struct call *call)
{
    struct pending *pending = call->pending;
    const struct exchange *x = &pending->flight.exchange;
    bool sent = pending->has_run || x->phase == PHASE_DONE || exchange_is_sent(x);

    (void)link;
    let_go(pending, false);
    return sent ? FATE_RUNNING : FATE_UNSENT;
}

static void link_set_paused(struct link *link, bool paused)
{
    fleet_set_paused(&streamable_of(link)->fleet, paused);
}

static void link_close(struct link *link)
{
    struct streamable *s = streamable_of(link);

    stop_listening(s);
    if (has_session(s) && !s->fleet.route->retired)
        farewell_send(s->fleet.route, s->fleet.caller, &s->session, s->fleet.cookies);
    headers_free(&s->session);
    fleet_close(&s->fleet);
    free_later(s);
}

struct link *streamable_link_open(struct route *route, struct caller *caller,
                                  const struct link_events *on, void *arg)
{
    static const struct link_ops ops = {link_send, link_cancel, link_set_paused, link_close};
    struct streamable *s = xcalloc(1, sizeof *s);

    s->link = (struct link){&ops, on, arg};
    fleet_open(&s->fleet, route, caller);
    return &s->link;
}
