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
