/* Holds a JSON answer back until it is whole, so that policy can take from its list. */
#include "proxy/exchange/room.h"
#include "proxy/front/answer.h"
#include "proxy/front/relay/state.h"
#include "proxy/message/reply.h"
#include "proxy/policy/strainer.h"
#include "proxy/record/record.h"

void relay_hold_json(struct relay *relay, struct span bytes)
{
    struct error err;

    buf_add(&relay->json, bytes);
    if (relay->json.failed)
        checkpoint_describe_unsifted(relay->exchange.route, &err);
    if (relay->json.failed || !exchange_may_hold(&relay->exchange, &relay->json, 0, &err))
        exchange_fail(&relay->exchange, &err);
}

void relay_answer_list(struct relay *relay)
{
    struct record *record = record_of(relay->request);
    SCOPED_BUF sifted = buf_with_limit(REPLY_MAX);
    struct span list = buf_span(&relay->json);
    struct error err;
    enum sifting sifting =
        checkpoint_sift(relay->exchange.route, record_caller(record), list, &sifted, &err);

    if (sifting == SIFT_UNREADABLE) {
        answer_outcome(relay->request, relay->message,
                       &(struct outcome){.kind = OUTCOME_FAILED, .failure = &err});
        return;
    }
    record_note_answer(record, list);
    answer_json(relay->request, 200, NULL, sifting == SIFT_CHANGED ? buf_span(&sifted) : list);
}
