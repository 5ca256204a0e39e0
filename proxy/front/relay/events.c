/* Passes an event stream on block by block, and ends it so that each request has one answer. */
#include <stdlib.h>

#include "proxy/front/relay/state.h"
#include "proxy/message/reply.h"
#include "proxy/policy/strainer.h"
#include "proxy/record/record.h"

/* Notes what an event that starts with these bytes will mean to the client once it is whole. */
static void inspect_event(struct relay *relay, struct span start)
{
    SCOPED_BUF joined = buf_with_limit(start.len);
    struct sse_event event;

    if (relay->answers >= relay->answers_due)
        return;
    sse_parse(start, &event, &joined);
    relay->id_flowing = event.id.ptr != NULL ? xstrndup(event.id.ptr, event.id.len) : NULL;
    relay->answers_flowing = sse_is_message(&event) ? message_count_answers(event.data) : 0;
    if (relay->answers_flowing > 0)
        record_note_answer(record_of(relay->request), event.data);
}

static void note_event_whole(struct relay *relay)
{
    relay->answers += relay->answers_flowing;
    relay->answers_flowing = 0;
    if (relay->id_flowing == NULL)
        return;
    free(relay->last_id);
    relay->last_id = relay->id_flowing[0] != '\0' ? xstrdup(relay->id_flowing) : NULL;
    secret_replace(&relay->id_flowing, NULL);
}

void relay_events(struct relay *relay, struct span bytes)
{
    struct span piece;

    for (enum sse_cut cut; (cut = sse_next(&relay->events, &bytes, &piece)) != SSE_NEED_MORE;) {
        SCOPED_BUF sifted = {0};

        if (relay->sifts) {
            piece = strain_event(relay->exchange.route, record_caller(record_of(relay->request)),
                                 cut, piece, &sifted);
            if (piece.len == 0)
                continue;
            cut = SSE_BLOCK;
        }
        if (cut == SSE_BLOCK || cut == SSE_FIRST_PART)
            inspect_event(relay, piece);
        stream_write(&relay->stream, piece);
        relay->stream.mid_event = cut == SSE_FIRST_PART || cut == SSE_MIDDLE_PART;
        if (!relay->stream.mid_event)
            note_event_whole(relay);
    }
}

void relay_held_as_event(struct relay *relay)
{
    SCOPED_BUF event = buf_with_limit(REPLY_MAX);

    sse_put(&event, "message", buf_span(&relay->json));
    if (!event.failed)
        relay_events(relay, buf_span(&event));
}

static void send_failure_event(struct relay *relay, const struct outcome *outcome)
{
    SCOPED_BUF error = buf_with_limit(REPLY_MAX);
    struct error silence;

    /* Clients skip an event of a type that they do not know, and so the part that was sent. */
    if (relay->stream.mid_event && relay->events.in_line)
        stream_write(&relay->stream, SPAN("\n"));
    if (relay->stream.mid_event)
        stream_write(&relay->stream, SPAN("event: sidekey-cut\n\n"));
    exchange_describe_silence(relay->exchange.route, "it ended the stream without one", &silence);
    if (outcome->failure == NULL)
        record_note_failure(record_of(relay->request), &silence);
    if (outcome->kind == OUTCOME_REFUSED && outcome->rpc_error.len > 0)
        buf_add(&error, outcome->body);
    else
        reply_put_failure(&error, relay->message, outcome->failure ? outcome->failure : &silence);
    stream_send(&relay->stream, "message", buf_span(&error));
}

void relay_end_stream(struct relay *relay, const struct outcome *outcome)
{
    const struct message *message = relay->message;
    bool unanswered = relay->answers < message->request_count;
    bool client_resumes = relay->last_id != NULL && !message_is_stateless(message);

    if (unanswered && !client_resumes && relay->answers == 0) {
        send_failure_event(relay, outcome);
    } else if (relay->stream.mid_event || (unanswered && !client_resumes)) {
        http_abort(relay->request);
        return;
    }
    stream_end(&relay->stream);
}
