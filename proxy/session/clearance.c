/* Holds a session's messages, and the answers to them, to the policy. */
#include "proxy/message/reply.h"
#include "proxy/policy/checkpoint.h"
#include "proxy/session/job.h"

static void fail_with(struct job *job, const struct error *failure)
{
    job_fail(job, &(struct outcome){.kind = OUTCOME_FAILED, .failure = failure});
}

static void on_user_known(struct ticket *ticket, const struct error *failure)
{
    struct job *job = CONTAINER_OF(ticket, struct job, ticket);
    struct session *session = job->submission->session;
    bool was_barrier = session->barrier == job;

    if (failure != NULL) {
        fail_with(job, failure);
        return;
    }
    if (was_barrier)
        session->barrier = NULL;
    job_move(job, &session->waiting, was_barrier);
    session_schedule(session);
}

/* What the session sends by itself only repeats the client, whose rights may have shrunk since. */
static bool needs_clearance(const struct job *job)
{
    return !job->cleared &&
           (!job->submission->is_own || message_is(&job->message, "resources/subscribe"));
}

bool job_clear(struct job *job)
{
    struct session *session = job->submission->session;
    struct arrival arrival = {session->route, &job->message, session->caller, job->record};
    bool is_reply = job->message.kind == MESSAGE_RESPONSE;
    struct error err;

    if (!needs_clearance(job))
        return true;
    job->ticket.background = job->call.background || is_reply;
    job->ticket.on_ready = on_user_known;

    enum ticket_answer answer = checkpoint_pass(&arrival, &job->ticket, &err);
    job->cleared = answer == TICKET_SEND;
    if (answer == TICKET_FAIL) {
        fail_with(job, &err);
    } else if (answer == TICKET_IDLE && message_is(&job->message, "ping")) {
        job_answer_ping(job);
    } else if (answer == TICKET_IDLE && (is_reply || job->submission->is_own)) {
        job_settle(job);
    } else if (answer != TICKET_SEND) {
        if (message_is_handshake(&job->message))
            session->barrier = job;
        job_move(job, &session->sent, false); /* where a cancellation finds it */
    }
    return answer == TICKET_SEND;
}

void job_answer_sifted(struct job *job, struct span answer)
{
    struct session *session = job->submission->session;
    SCOPED_BUF sifted = buf_with_limit(REPLY_MAX);
    enum sifting sifting = SIFT_UNCHANGED;
    struct error err;

    if (checkpoint_sifts(session->route, &job->message))
        sifting = checkpoint_sift(session->route, session->caller, answer, &sifted, &err);
    if (sifting == SIFT_UNREADABLE)
        fail_with(job, &err);
    else
        job_answer(job, sifting == SIFT_CHANGED ? buf_span(&sifted) : answer);
}

static bool is_denied_subscription(struct session *session, struct span request)
{
    struct message message;
    struct error unused;

    return message_scan(&message, request, &unused) == MESSAGE_OK &&
           message_is(&message, "resources/subscribe") &&
           checkpoint_denies(&(struct arrival){session->route, &message, session->caller, NULL},
                             &unused);
}

/* Forgetting one is not enough: a bridge would renew it with each new stream. */
static void review_subscriptions(struct session *session)
{
    const char *uri;
    json_t *request;
    void *next;

    json_object_foreach_safe(session->recall.standing, next, uri, request) {
        if (!is_denied_subscription(session, span_of(json_string_value(request))))
            continue;

        SCOPED char *notice =
            xasprintf("{\"jsonrpc\":\"2.0\",\"id\":\"sidekey-policy-%u\",\"method\":"
                      "\"resources/unsubscribe\",\"params\":{\"uri\":%s}}",
                      ++session->withdrawals, uri);
        if (!session->lost)
            session_send_own(session, notice, true);
        recall_forget(&session->recall, span_of(uri));
    }
}

void session_review(struct session *session)
{
    struct error err;

    review_subscriptions(session);
    for (struct job *job = TAILQ_FIRST(&session->sent), *next; job != NULL && !session->closed;
         job = next) {
        struct arrival arrival = {session->route, &job->message, session->caller, NULL};

        next = TAILQ_NEXT(job, link);
        if (message_is(&job->message, "subscriptions/listen") &&
            checkpoint_denies(&arrival, &err)) {
            job_take_back(job);
            fail_with(job, &err);
        }
    }
}
