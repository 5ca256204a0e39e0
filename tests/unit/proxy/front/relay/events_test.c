/* What the direct path adds to a stream must not change how its client reads the rest. */
#include "tests/unit/proxy/rig.h"

TEST(relay_events, a_byte_order_mark_does_not_land_behind_the_greeting)
{
    struct rig *rig = rig_start(NULL);
    struct client *client = rig_request(rig, "GET", "/wiki/mcp", NULL, NULL);
    struct held *held = rig_next(rig);

    held_begin_stream(held, NULL);
    held_write(held, "\xef\xbb\xbf"
                     "data: " NOTICE("first") "\n\n");
    client_await_text(client, "first");
    assert_contains(buf_text(&client->body), "\n\ndata: ");
    rig_free(rig);
}

TEST(relay_events, a_large_event_that_breaks_off_after_a_line_is_not_completed)
{
    struct rig *rig = rig_start(NULL);
    struct client *client = rig_post(rig, NULL, CALL(1));
    struct held *held = rig_next(rig);

    held_begin_stream(held, NULL);
    held_write(held, text_of("data: {'jsonrpc':'2.0','id':1,'result':'%0400000d'}\n", 0));
    client_await_text(client, "0'}\n");
    held_cut(held);
    assert_contains(expect_failure(client, "outcome_unknown") + 400000, "}\nevent: sidekey-cut\n");
    rig_free(rig);
}

TEST(relay_events, an_empty_id_leaves_the_client_nothing_to_resume_from)
{
    struct rig *rig = rig_start(NULL);
    struct client *client = rig_post(rig, NULL, CALL(1));
    struct held *held = rig_next(rig);

    held_begin_stream(held, NULL);
    held_write(held, "id: 7\ndata:\n\nid\ndata:\n\n");
    held_end(held);
    expect_failure(client, "outcome_unknown");
    rig_free(rig);
}

TEST(relay_events, a_json_answer_to_a_listener_that_has_waited_becomes_an_event)
{
    const char *helper = scratch_file("helper", "printf '{\"X-Key\":\"%s\"}' $$");
    const char *refusal = "{'jsonrpc':'2.0','id':9,'error':{'code':-32602,'message':'no'}}";
    struct rig *rig = rig_start(text_of("'headersHelper':'sh %s'", helper));
    struct client *listener =
        rig_post(rig, NULL, "{'jsonrpc':'2.0','id':9,'method':'subscriptions/listen'}");

    client_await_text(listener, ": keep-alive");
    rig_post(rig, NULL, CALL(1));
    for (int i = 0; i < 2; i++) {
        struct held *held = rig_next(rig);
        held_reply(held, 200, NULL, strstr(held_body(held), "listen") ? refusal : RESULT(1));
    }
    cr_assert_str_eq(client_await(listener),
                     quoted(text_of(": keep-alive\n\nevent: message\ndata: %s\n\n", refusal)));
    rig_free(rig);
}

/* As the official TypeScript SDK writes it, and too large to be held as a single call's would be.
 */
static const char *large_result(int id)
{
    return text_of("data: {'result':'%0*d','jsonrpc':'2.0','id':%d}\n\n", 400000, 0, id);
}

static int count_of(const char *text, const char *part)
{
    int count = 0;

    for (part = quoted(part); (text = strstr(text, part)) != NULL; text++)
        count++;
    return count;
}

TEST(relay_events, each_open_request_of_a_broken_batch_gets_one_error)
{
    struct rig *rig = rig_start(NULL);

    for (int is_cut = 0; is_cut < 2; is_cut++) {
        struct client *client = rig_post(
            rig, NULL, "[" CALL(1) "," CALL(2) "," INITIALIZED "," CALL(3) "," CALL(4) "]");
        struct held *held = rig_next(rig);
        held_begin_stream(held, NULL);
        held_write(held, "data: [" RESULT(2) "," RESULT(7) "]\n\ndata: " CALL(1) "\n\n");
        held_write(held, large_result(4));
        client_await_text(client, "\"id\":4");
        held_write(held, "data: " RESULT(3));
        (is_cut ? held_cut : held_end)(held);

        const char *body = client_await(client);
        cr_assert_eq(count_of(body, "outcome_unknown"), 2);
        cr_assert_eq(count_of(body, "'id':1,'error'"), 1);
        cr_assert_eq(count_of(body, "'id':3"), 1);
        cr_assert_eq(count_of(body, "'id':3,'error'"), 1);
    }
    rig_free(rig);
}

TEST(relay_events, a_batch_is_aborted_rather_than_answered_twice_past_the_body_limit)
{
    struct rig *rig = rig_new();

    rig_serve(rig, rig_servers(rig, "/mcp", NULL), "{'proxy':{'maxBodyBytes':100000}}");
    struct client *client = rig_post(rig, NULL, "[" CALL(1) "," CALL(2) "]");
    struct held *held = rig_next(rig);
    held_begin_stream(held, NULL);
    held_write(held, large_result(1));
    client_await_text(client, "\"id\":1");
    held_cut(held);
    RUN_UNTIL(client->closed);
    cr_assert_eq(count_of(buf_text(&client->body), "outcome_unknown"), 0);
    rig_free(rig);
}

TEST(relay_events, a_break_after_the_answer_ends_the_stream_cleanly)
{
    struct rig *rig = rig_start(NULL);
    struct client *client = rig_post(rig, NULL, CALL(1));
    struct held *held = rig_next(rig);

    held_begin_stream(held, NULL);
    held_write(held, text_of("data: " RESULT(1) "\n\ndata: %0*d", 400000, 0));
    RUN_UNTIL(client->body.len > 400000);
    held_cut(held);

    const char *body = client_await(client);
    cr_assert_eq(count_of(body, "0\nevent: sidekey-cut\n\n"), 1);
    cr_assert_eq(count_of(body, "outcome_unknown"), 0);
    rig_free(rig);
}
