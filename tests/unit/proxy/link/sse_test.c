/* The HTTP+SSE link, reached through the hosted and SSE fronts. */
#include "tests/unit/proxy/rig.h"

static struct rig *rig;
static struct held *stream;
static const char *session; /* a header line */

static void send_event(const char *json)
{
    held_write(stream, text_of("event: message\ndata: %s\n\n", json));
}

static void open_stream(const char *endpoint)
{
    stream = rig_next(rig);
    cr_assert_str_eq(stream->call->method, "GET");
    held_begin_stream(stream, "set-cookie: lb=1");
    held_write(stream, text_of("event: endpoint\ndata: %s\n\n", endpoint));
}

static struct held *accept_post(const char *body)
{
    struct held *post = rig_next(rig);

    cr_assert_str_eq(held_body(post), quoted(body));
    held_reply(post, 202, "content-type: text/plain", "Accepted");
    return post;
}

static void finish_handshake(struct client *client)
{
    accept_post(INITIALIZE);
    send_event(RESULT(0));
    cr_assert_str_eq(client_await(client), quoted(RESULT(0)));
    session = text_of("Mcp-Session-Id: %s\r\n", client_header(client, "mcp-session-id"));
}

static void start(void)
{
    rig = rig_start("'type':'sse'");
    rig_hold(rig, "/post");
    struct client *client = rig_post(rig, NULL, INITIALIZE);
    open_stream("/post?s=1");
    finish_handshake(client);
}

TEST(sse_link, is_found_once_and_remembered)
{
    rig = rig_start(NULL);
    rig_hold(rig, "/post");
    struct client *first = rig_post(rig, NULL, INITIALIZE);
    held_reply(rig_next(rig), 405, NULL, NULL);
    open_stream("/post");
    finish_handshake(first);

    const char *first_session = session;
    struct client *second = rig_post(rig, NULL, INITIALIZE);
    open_stream("/post");
    finish_handshake(second);
    cr_assert_str_neq(session, first_session);
    rig_free(rig);
}

TEST(sse_link, the_first_refusal_is_relayed_when_there_is_no_stream_either)
{
    rig = rig_start(NULL);
    struct client *client = rig_post(rig, NULL, INITIALIZE);

    held_reply(rig_next(rig), 404, NULL, "{'first':1}");
    held_reply(rig_next(rig), 405, NULL, "{'second':2}");
    cr_assert_str_eq(client_await(client), quoted("{'first':1}"));
    cr_assert_eq(client->status, 404);
    cr_assert_null(client_header(client, "mcp-session-id"));
    rig_free(rig);
}

TEST(sse_link, is_not_tried_when_the_type_is_http)
{
    rig = rig_start("'type':'http'");
    struct client *client = rig_post(rig, NULL, INITIALIZE);

    held_reply(rig_next(rig), 404, NULL, NULL);
    client_await(client);
    cr_assert_eq(client->status, 404);
    rig_expect_quiet(rig);
    rig_free(rig);
}

TEST(sse_link, posts_only_to_the_streams_origin_and_finds_a_missing_prefix)
{
    struct mock *elsewhere = mock_start();

    rig = rig_new();
    rig_hold(rig, "/team/sse");
    rig_hold(rig, "/team/post");
    rig_serve(rig, rig_servers(rig, "/team/sse", "'type':'sse'"), NULL);
    struct client *client = rig_post(rig, NULL, INITIALIZE);
    open_stream(mock_url(elsewhere, "/post?s=1"));
    finish_handshake(client);

    const struct mock_call *post = mock_call(rig->upstream, "/team/post", 0);
    cr_assert_str_eq(post->query, "s=1");
    cr_assert_str_eq(headers_get(&post->headers, "cookie"), "lb=1");
    cr_assert_eq(mock_count(elsewhere, "/post"), 0);
    mock_free(elsewhere);
    rig_free(rig);
}

static int status_under_revision(const char *revision)
{
    struct client *client =
        rig_request(rig, "GET", "/wiki/mcp",
                    text_of("%sMcp-Protocol-Version: %s\r\n", session, revision), NULL);

    RUN_UNTIL(client->status != 0);
    return client->status;
}

TEST(sse_link, a_hosted_session_refuses_a_revision_that_is_neither_agreed_nor_known)
{
    rig = rig_start("'type':'sse'");
    rig_hold(rig, "/post");
    struct client *client = rig_post(rig, NULL, INITIALIZE);
    open_stream("/post");
    accept_post(INITIALIZE);
    send_event("{'jsonrpc':'2.0','id':0,'result':{'protocolVersion':'2024-10-07'}}");
    client_await(client);
    session = text_of("Mcp-Session-Id: %s\r\n", client_header(client, "mcp-session-id"));

    cr_expect_eq(status_under_revision("2024-10-07"), 200);
    cr_expect_eq(status_under_revision("2025-06-18"), 200);
    cr_expect_eq(status_under_revision("1999-01-01"), 400);
    rig_free(rig);
}

TEST(sse_link, a_get_without_a_session_is_told_what_is_allowed)
{
    rig = rig_start("'type':'sse'");
    struct client *client = rig_request(rig, "GET", "/wiki/mcp", NULL, NULL);

    client_await(client);
    cr_assert_eq(client->status, 405);
    cr_assert_not_null(client_header(client, "allow"));
    rig_free(rig);
}

TEST(sse_link, a_stream_that_names_no_endpoint_is_given_up)
{
    rig = rig_start("'type':'sse'");
    struct client *client = rig_post(rig, NULL, INITIALIZE);

    held_begin_stream(stream = rig_next(rig), NULL);
    run_for(20);
    time_skip(10000);
    assert_contains(expect_failure(client, "upstream_error"), "named no endpoint");
    RUN_UNTIL(stream->gone);
    rig_free(rig);
}

TEST(sse_link, a_refused_initialize_leaves_no_session_behind)
{
    rig = rig_start("'type':'sse'");
    rig_hold(rig, "/post");
    struct client *client = rig_post(rig, NULL, INITIALIZE);

    open_stream("/post");
    accept_post(INITIALIZE);
    send_event("{'jsonrpc':'2.0','id':0,'error':{'code':-32602,'message':'no'}}");
    assert_contains(client_await(client), "-32602");
    cr_assert_null(client_header(client, "mcp-session-id"));
    RUN_UNTIL(stream->gone);
    rig_free(rig);
}

TEST(sse_link, a_get_that_is_never_answered_is_given_up)
{
    rig = rig_start("'type':'sse'");
    struct client *client = rig_post(rig, NULL, INITIALIZE);

    stream = rig_next(rig);
    for (int i = 0; i < 2; i++) {
        time_skip(10000);
        run_for(20);
    }
    assert_contains(expect_failure(client, "upstream_error"), "does not answer a GET");
    rig_free(rig);
}

TEST(sse_link, progress_goes_with_its_call_and_the_rest_to_the_get)
{
    const char *call =
        "{'jsonrpc':'2.0','id':1,'method':'a','params':{'_meta':{'progressToken':5}}}";
    const char *progress =
        "{'jsonrpc':'2.0','method':'notifications/progress','params':{'progressToken':5}}";

    start();
    send_event(NOTICE("kept"));
    run_for(20);
    struct client *listener = rig_request(rig, "GET", "/wiki/mcp", session, NULL);
    client_await_text(listener, "kept");

    struct client *caller = rig_post(rig, session, call);
    accept_post(call);
    send_event(progress);
    send_event(NOTICE("other"));
    send_event(RESULT(1));
    cr_assert_str_eq(client_await(caller),
                     quoted(text_of("event: message\ndata: %s\n\nevent: message\ndata: %s\n\n",
                                    progress, RESULT(1))));
    client_await_text(listener, "other");
    rig_free(rig);
}

TEST(sse_link, an_answer_that_is_not_json_still_ends_its_call)
{
    start();
    struct client *client = rig_post(rig, session, CALL(1));
    accept_post(CALL(1));
    send_event("{'jsonrpc':'2.0','id':1,'method':'roots/list','params':NaN}");
    send_event("{'jsonrpc':'2.0','id':1,'result':{'mean':NaN}}");
    assert_contains(expect_failure(client, "upstream_error"), "at byte 41");
    rig_free(rig);
}

TEST(sse_link, a_message_over_the_limit_names_the_limit)
{
    rig = rig_new();
    rig_hold(rig, "/post");
    rig_serve(rig, rig_servers(rig, "/mcp", "'type':'sse'"), "{'proxy':{'maxBodyBytes':2000}}");
    struct client *client = rig_post(rig, NULL, INITIALIZE);
    open_stream("/post");
    accept_post(INITIALIZE);
    send_event(text_of("{'jsonrpc':'2.0','id':0,'result':'%03000d'}", 0));
    assert_contains(expect_failure(client, "upstream_error"), "proxy.maxBodyBytes");
    rig_free(rig);
}

TEST(sse_link, a_broken_stream_fails_its_calls_and_the_session_goes_on)
{
    start();
    struct client *lost = rig_post(rig, session, CALL(1));
    accept_post(CALL(1));
    held_cut(stream);
    expect_failure(lost, "outcome_unknown");

    struct client *next = rig_post(rig, session, CALL(2));
    open_stream("/post?s=2");
    accept_post(INITIALIZE);
    send_event(RESULT(0));
    accept_post(INITIALIZED);
    cr_assert_str_eq(accept_post(CALL(2))->call->query, "s=2");
    send_event(RESULT(2));
    cr_assert_str_eq(client_await(next), quoted(RESULT(2)));
    rig_free(rig);
}

TEST(sse_link, a_post_that_gets_404_is_replayed_in_a_new_session)
{
    start();
    struct held *old = stream;
    struct client *client = rig_post(rig, session, CALL(1));
    held_reply(rig_next(rig), 404, NULL, NULL);
    open_stream("/post?s=2");
    accept_post(INITIALIZE);
    send_event(RESULT(0));
    accept_post(INITIALIZED);
    accept_post(CALL(1));
    send_event(RESULT(1));
    cr_assert_str_eq(client_await(client), quoted(RESULT(1)));
    cr_assert(old->gone);
    rig_free(rig);
}

TEST(sse_link, a_server_that_ends_every_stream_does_not_hold_a_call_for_ever)
{
    start();
    struct client *client = rig_post(rig, session, CALL(1));
    held_reply(rig_next(rig), 404, NULL, NULL);
    for (int i = 0; i < 2; i++) {
        open_stream("/post");
        accept_post(INITIALIZE);
        send_event(RESULT(0));
        cr_assert_str_eq(held_body(rig_next(rig)), quoted(INITIALIZED));
        held_end(stream);
    }
    assert_contains(expect_failure(client, "upstream_error"), "keeps no new one");
    rig_free(rig);
}

TEST(sse_link, a_hosted_session_ends_with_delete_or_disuse)
{
    for (int by_delete = 0; by_delete < 2; by_delete++) {
        start();
        if (by_delete)
            client_await(rig_request(rig, "DELETE", "/wiki/mcp", session, NULL));
        else
            time_skip(3601 * 1000);
        RUN_UNTIL(stream->gone);

        struct client *late = rig_post(rig, session, CALL(1));
        client_await(late);
        cr_assert_eq(late->status, 404);
        rig_free(rig);
    }
}

TEST(sse_link, a_client_may_hang_up_in_every_step_of_the_handshake)
{
    rig = rig_start("'type':'sse'");
    rig_hold(rig, "/post");
    for (int steps = 0; steps < 4; steps++) {
        struct client *client = rig_post(rig, NULL, INITIALIZE);
        stream = rig_next(rig);
        if (steps >= 1)
            held_begin_stream(stream, NULL);
        if (steps >= 2)
            held_write(stream, "event: endpoint\ndata: /post\n\n");
        if (steps == 2)
            rig_next(rig);
        if (steps == 3)
            accept_post(INITIALIZE);
        run_for(10);
        rig_hang_up(rig, client);
        RUN_UNTIL(stream->gone);
    }
    rig_free(rig);
}

TEST(sse_link, the_sse_front_names_its_own_endpoint_and_dials_at_initialize)
{
    rig = rig_start("'type':'sse'");
    rig_hold(rig, "/post");
    struct client *events = rig_request(rig, "GET", "/wiki/sse", NULL, NULL);
    client_await_text(events, "event: endpoint\ndata: /wiki/message?sessionId=");
    const char *path = strchr(buf_text(&events->body), '/');
    path = text_of("%.*s", (int)strcspn(path, "\n"), path);
    rig_expect_quiet(rig);

    struct client *post = rig_request(rig, "POST", path, NULL, INITIALIZE);
    open_stream("/post");
    accept_post(INITIALIZE);
    send_event(RESULT(0));
    client_await_text(events, "data: " RESULT(0));
    cr_assert_eq(post->status, 202);
    cr_assert_null(strstr(buf_text(&events->body), "/post"));

    rig_hang_up(rig, events);
    RUN_UNTIL(stream->gone);
    struct client *late = rig_request(rig, "POST", path, NULL, PING(1));
    client_await(late);
    cr_assert_eq(late->status, 404);
    rig_free(rig);
}

TEST(sse_link, an_endpoint_that_is_no_url_fails_the_call)
{
    rig = rig_start("'type':'sse'");
    struct client *client = rig_post(rig, NULL, INITIALIZE);

    open_stream("http://[");
    assert_contains(client_await(client), "an endpoint that is not a URL");
    RUN_UNTIL(stream->gone);
    rig_free(rig);
}
