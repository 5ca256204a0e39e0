#include "proxy/link/bridge/interview.h"

#include <assert.h>
#include <stdlib.h>

enum { QUOTE_MAX = 300 };

/* Owned by the desk. */
struct question {
    TAILQ_ENTRY(question) link;
    struct interview *interview; /* NULL once it is only waiting to be retracted */
    struct id id;
    struct span key, method, params; /* in the interview's `requests` */
    bool asked;
};

void desk_open(struct desk *desk, const struct client *client, struct id_source *ids)
{
    *desk = (struct desk){.client = client, .ids = ids};
    TAILQ_INIT(&desk->questions);
}

static void question_free(struct desk *desk, struct question *question)
{
    TAILQ_REMOVE(&desk->questions, question, link);
    desk->question_count--;
    free(question);
}

static struct question *find_retraction(const struct desk *desk)
{
    struct question *question;

    TAILQ_FOREACH(question, &desk->questions, link) {
        if (question->interview == NULL)
            break;
    }
    return question;
}

bool desk_next_retraction(struct desk *desk, struct buf *out)
{
    struct question *question = find_retraction(desk);

    if (question == NULL)
        return false;
    buf_printf(out,
               "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":"
               "{\"requestId\":%s,\"reason\":\"the call that needed this has ended\"}}",
               question->id.json);
    question_free(desk, question);
    return true;
}

void desk_close(struct desk *desk)
{
    for (struct question *question = TAILQ_FIRST(&desk->questions), *next; question != NULL;
         question = next) {
        assert(question->interview == NULL);
        next = TAILQ_NEXT(question, link);
        question_free(desk, question);
    }
}

static bool add_question(struct interview *interview, struct property request, struct error *err)
{
    struct desk *desk = interview->desk;
    struct span method = lexer_member(request.value, "method");
    struct span params = lexer_member(request.value, "params");
    const char *lacking = client_lacks(desk->client, method, params);

    if (lacking != NULL)
        return fail(err, REASON_UPSTREAM_ERROR,
                    "it needs the client to answer %.*s, but the client has not declared %s; "
                    "use a client that does",
                    SPAN_ARG(span_head(method, QUOTE_MAX)), lacking);
    if (desk->question_count == QUESTIONS_MAX)
        return fail(err, REASON_UPSTREAM_ERROR,
                    "it would have more than %d requests open at the client; answer or cancel "
                    "other calls first",
                    QUESTIONS_MAX);

    struct question *question = xmalloc(sizeof *question);
    *question = (struct question){.interview = interview,
                                  .id = id_next(desk->ids),
                                  .key = request.key,
                                  .method = method,
                                  .params = params};
    TAILQ_INSERT_TAIL(&desk->questions, question, link);
    desk->question_count++;
    interview->awaited++;
    return true;
}

static bool check_size(const struct buf *b, struct error *err)
{
    return !b->failed ||
           fail(err, REASON_UPSTREAM_ERROR,
                "the input for it passes %zu bytes; raise proxy.maxBodyBytes in client.json",
                b->limit);
}

bool interview_start(struct interview *interview, struct desk *desk, struct span result,
                     struct buf empty, struct error *err)
{
    struct span state = lexer_member(result, "requestState");

    *interview =
        (struct interview){.desk = desk, .requests = empty, .state = empty, .responses = empty};
    buf_add(&interview->requests, lexer_member(result, "inputRequests"));
    if (!span_is(state, "null"))
        buf_add(&interview->state, state);
    if (!check_size(&interview->requests, err) || !check_size(&interview->state, err))
        return false;
    for (struct property request = {0}; object_next(buf_span(&interview->requests), &request);) {
        if (!add_question(interview, request, err))
            return false;
    }
    if (interview->awaited > 0)
        buf_putc(&interview->responses, '{');
    else if (interview->state.len == 0)
        return fail(err, REASON_UPSTREAM_ERROR,
                    "it requires input, but does not say which; tell the server's maintainer");
    return true;
}

static void put_request(const struct question *question, struct buf *out)
{
    buf_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":%s", question->id.json);
    object_put(out, "method", question->method);
    if (string_is(question->method, "elicitation/create") &&
        string_is(lexer_member(question->params, "mode"), "url")) {
        /* Revision 2025-11-25 requires this id, and the next one has dropped it. */
        object_key(out, "params");
        object_begin(out, question->params, WITHOUT("elicitationId"));
        object_put(out, "elicitationId", span_of(question->id.json));
        object_end(out);
    } else if (is_object(question->params)) {
        object_put(out, "params", question->params);
    }
    object_end(out);
}

bool interview_next_request(struct interview *interview, struct buf *out)
{
    struct question *question;

    if (interview->awaited == 0)
        return false;
    TAILQ_FOREACH(question, &interview->desk->questions, link) {
        if (question->interview == interview && !question->asked) {
            question->asked = true;
            put_request(question, out);
            return true;
        }
    }
    return false;
}

static struct question *find_answered(const struct desk *desk, const struct message *response)
{
    struct question *question;

    TAILQ_FOREACH(question, &desk->questions, link) {
        if (question->asked && lexer_same(span_of(question->id.json), response->members[MEMBER_ID]))
            break;
    }
    return question;
}

struct interview *desk_find(const struct desk *desk, const struct message *response)
{
    const struct question *question = find_answered(desk, response);

    return question != NULL ? question->interview : NULL;
}

bool interview_take(struct interview *interview, const struct message *response, struct error *err)
{
    struct question *question = find_answered(interview->desk, response);
    struct property answer = {question->key, response->members[MEMBER_RESULT]};
    struct span method = question->method, error = response->members[MEMBER_ERROR];

    question_free(interview->desk, question);
    interview->awaited--;
    if (answer.value.len == 0 || is_object(error))
        return fail(err, REASON_UPSTREAM_ERROR,
                    "it needs the client to answer %.*s, which the client refused with %.*s (code "
                    "%d); allow the request there and call again",
                    SPAN_ARG(method),
                    SPAN_ARG(span_head(lexer_member(error, "message"), QUOTE_MAX)),
                    error_code_of(error));
    object_put_property(&interview->responses, answer);
    if (interview->awaited == 0)
        object_end(&interview->responses);
    return check_size(&interview->responses, err);
}

void interview_end(struct interview *interview)
{
    struct question *next = NULL;

    if (interview->awaited > 0)
        next = TAILQ_FIRST(&interview->desk->questions);
    for (struct question *question; (question = next) != NULL;) {
        next = TAILQ_NEXT(question, link);
        if (question->interview != interview)
            continue;
        question->interview = NULL;
        if (!question->asked)
            question_free(interview->desk, question);
    }
    buf_free(&interview->requests);
    buf_free(&interview->state);
    buf_free(&interview->responses);
    *interview = (struct interview){0};
}
