#include "proxy/link/pending.h"

#include "proxy/message/lexer.h"

void pending_begin(struct pending *pending, struct call *call,
                   void (*release)(struct pending *pending))
{
    pending->call = call;
    pending->release = release;
    call->pending = pending;
}

void pending_drop(struct pending *pending, bool answered)
{
    flight_stop(&pending->flight, answered);
    pending->release(pending);
    pending->call->pending = NULL;
    free_later(pending);
}

void pending_end(struct pending *pending, struct call_result result)
{
    struct call *call = pending->call;

    pending_drop(pending, result.end == CALL_ANSWERED);
    call->on->on_end(call, &result);
}

void pending_end_unanswered(struct pending *pending, const struct outcome *outcome)
{
    struct error silence;
    struct outcome silent = {.kind = OUTCOME_FAILED, .failure = &silence};

    if (outcome->failure != NULL) {
        pending_end(pending, (struct call_result){.end = CALL_FAILED, .outcome = outcome});
    } else if (pending->call->message->kind != MESSAGE_REQUEST) {
        pending_end(pending, (struct call_result){.end = CALL_SETTLED});
    } else {
        exchange_describe_silence(pending->flight.fleet->route, "it ended the call without one",
                                  &silence);
        pending_end(pending, (struct call_result){.end = CALL_FAILED, .outcome = &silent});
    }
}

void pending_end_idle(struct flight *flight)
{
    pending_end(CONTAINER_OF(flight, struct pending, flight),
                (struct call_result){.end = CALL_IDLE});
}

bool call_is_answered_by(const struct call *call, const struct message *message)
{
    return call->message->kind == MESSAGE_REQUEST && message->kind == MESSAGE_RESPONSE &&
           lexer_same(message->members[MEMBER_ID], call->message->members[MEMBER_ID]);
}
