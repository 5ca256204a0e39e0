/* Rules about who calls, for the one user, whose server itself needs no token. */
#include "tests/unit/auth/world/world.h"
#undef CALL
#include "tests/unit/proxy/pipe.h"
#include "tests/unit/proxy/policy/messages.h"

#define FOR_ENG ONLY(ALLOW("'groups':['eng'],'tools':['echo']"))
#define NOT_TEMPS ALL_BUT(DENY("'groups':['temps'],'tools':['echo']"))

static struct world *world;
static struct rig *rig;

static void open_world(const char *groups)
{
    world = world_open();
    world->idp.extra_claims = text_of("'groups':[%s]", groups);
}

static void serve(const char *policy)
{
    world_configure(world, NULL);
    rig = rig_new();
    mock_answer(rig->upstream, "/mcp", 200, RESULT(1));
    rig->sources.policy_path = scratch_file("policy.json", quoted(policy));
    rig_serve(rig, rig_servers(rig, "/mcp", NULL),
              text_of("{'signIn':{'redirectUri':'http://127.0.0.1:0/callback'},"
                      "'enterpriseManagedAuth':{'idp':{'issuer':'%s','clientId':'at-idp',"
                      "'clientSecret':'idp-secret',%s}}}",
                      world->idp.url, world->idp_members != NULL ? world->idp_members : ""));
}

static void stop(void)
{
    rig_free(rig);
    world_close(&world);
}

static void expect_served(const char *json)
{
    cr_assert_str_eq(client_await(rig_post(rig, NULL, json)), quoted(RESULT(1)));
}

static void expect_denied(const char *json)
{
    expect_failure(rig_post(rig, NULL, json), "denied_by_policy");
}

static void on_synced(const json_t *status, const struct error *failure, void *arg)
{
    cr_assert_not_null(status, "%s", failure->message);
    *(bool *)arg = true;
}

static void sign_out(void)
{
    bool noticed = false;

    world_logout(world, SIGN_OUT_ENTERPRISE, NULL);
    account_status(rig->context.broker, on_synced, &noticed);
    RUN_UNTIL(noticed);
}

TEST(policy_user, a_rule_for_a_group_leads_to_one_sign_in_and_is_then_decided)
{
    open_world("'eng'");
    serve(FOR_ENG);
    expect_denied(TOOL("other"));
    cr_assert_eq(world_tabs(), 0);

    struct client *first = rig_post(rig, NULL, CALL(1));
    expect_served(CALL(1));
    cr_assert_str_eq(client_await(first), quoted(RESULT(1)));
    cr_assert_eq(world_tabs(), 1);
    cr_assert_null(headers_get(&mock_call(rig->upstream, "/mcp", -1)->headers, "authorization"));
    stop();
}

TEST(policy_user, a_deny_for_a_group_is_not_dodged_by_signing_out)
{
    open_world("'temps'");
    serve(NOT_TEMPS);
    expect_denied(CALL(1));
    sign_out();
    world->absent = true;

    struct client *client = rig_post(rig, NULL, CALL(1));
    RUN_UNTIL(world_tabs() == 2);
    time_skip(26 * SECOND);
    const char *body = expect_failure(client, "sign_in_required");
    assert_contains(body, "\"url\":\"http://127.0.0.1:");
    assert_contains(body, "`sidekey login`");
    cr_assert_eq(mock_count(rig->upstream, "/mcp"), 0);
    expect_served(TOOL("other"));
    stop();
}

TEST(policy_user, groups_last_no_longer_than_the_id_token)
{
    open_world("'eng'");
    serve(FOR_ENG);
    expect_served(CALL(1));
    world->idp.extra_claims = "'groups':[]";
    time_skip(2 * HOUR);
    run_for(10);
    expect_served(PING(1));
    cr_assert_eq(issuer_count(&world->idp, REFRESH), 0);
    expect_denied(CALL(1));
    cr_assert_eq(issuer_count(&world->idp, REFRESH), 1);
    cr_assert_eq(world_tabs(), 1);
    stop();
}

TEST(policy_user, a_ping_or_a_stream_opens_no_browser)
{
    open_world("'eng'");
    serve(FOR_ENG);
    struct client *stream = rig_request(rig, "GET", "/wiki/mcp", NULL, NULL);
    RUN_UNTIL(stream->status == 200);
    expect_served(PING(1));
    cr_assert_eq(mock_count(rig->upstream, "/mcp") + world_tabs(), 0);
    expect_served(CALL(1));
    RUN_UNTIL(mock_count(rig->upstream, "/mcp") == 2);
    stop();
}

TEST(policy_user, a_session_keeps_its_order_and_drops_a_call_that_is_cancelled_meanwhile)
{
    open_world("'eng'");
    serve(ONLY(ALLOW("'groups':['eng']")));
    world->absent = true;
    struct pipe_client *client = pipe_open(rig);

    pipe_send(client, PING(5));
    cr_assert_str_eq(pipe_next(client), quoted(RESULT(5)));
    pipe_send(client, CALL(9));
    pipe_send(client, TOOL("first"));
    RUN_UNTIL(world_tabs() == 1);
    pipe_send(client, CANCEL(9));
    pipe_expect_quiet(client);
    world->absent = false;
    world->tabs_seen = 0;
    cr_assert_str_eq(pipe_next(client), quoted(RESULT(1)));
    pipe_expect_quiet(client);
    cr_assert_eq(mock_count(rig->upstream, "/mcp"), 1);

    sign_out();
    rig_hold(rig, "/mcp");
    pipe_send(client, INITIALIZE);
    pipe_send(client, CALL(1));
    struct held *handshake = rig_next(rig);
    cr_assert_str_eq(held_body(handshake), quoted(INITIALIZE));
    rig_expect_quiet(rig);
    held_reply(handshake, 200, NULL, RESULT(0));
    cr_assert_str_eq(held_body(rig_next(rig)), quoted(CALL(1)));
    pipe_close(client);
    stop();
}

TEST(policy_user, id_token_file_says_who_it_is)
{
    open_world("");
    world->idp.extra_claims = "'roles':['eng']";
    world->idp_members = "'idTokenFile':'token','groupsClaim':'roles'";
    scratch_file("token", issuer_id_token(&world->idp, NULL));
    serve(ONLY(ALLOW("'groups':['eng'],'callers':['sub:*']")));
    expect_served(CALL(1));

    world->idp.extra_claims = "'roles':['sales']";
    scratch_file("token", issuer_id_token(&world->idp, NULL));
    RUN_UNTIL((time_skip(SECOND),
               strstr(client_await(rig_post(rig, NULL, CALL(1))), "denied_by_policy")));
    cr_assert_eq(world_tabs(), 0);
    stop();
}

TEST(policy_user, a_broken_idp_denies_what_depends_on_it)
{
    open_world("");
    world->idp_members = "'scopes':'${env:SIDEKEY_TEST_UNSET}'";
    serve(NOT_TEMPS);
    assert_contains(expect_failure(rig_post(rig, NULL, CALL(1)), "denied_by_policy"),
                    "SIDEKEY_TEST_UNSET");
    expect_served(TOOL("other"));
    stop();
}

TEST(policy_user, a_deny_for_a_group_is_not_dodged_by_removing_the_idp)
{
    open_world("'temps'");
    serve(NOT_TEMPS);
    expect_denied(CALL(1));
    rig_reload(rig, NULL, "{}");
    assert_contains(expect_failure(rig_post(rig, NULL, CALL(1)), "denied_by_policy"), "no IdP");
    expect_served(TOOL("other"));
    stop();
}

TEST(policy_user, a_token_file_that_shows_no_claims_escapes_no_deny)
{
    open_world("");
    world->idp_members = "'idTokenFile':'token'";
    scratch_file("token", "opaque");
    serve(NOT_TEMPS);
    expect_denied(CALL(1));
    expect_served(TOOL("other"));
    stop();
}

TEST(policy_user, a_new_deny_for_a_group_ends_the_stream_of_a_user_who_is_not_known)
{
    open_world("'temps'");
    serve(ALL_BUT(""));
    rig_hold(rig, "/mcp");
    struct client *stream = rig_request(rig, "GET", "/wiki/mcp", NULL, NULL);
    held_begin_stream(rig_next(rig), NULL);
    RUN_UNTIL(stream->status == 200);

    scratch_file("policy.json", quoted(ALL_BUT(DENY("'groups':['temps']"))));
    rig_reload(rig, NULL, NULL);
    client_await(stream);
    stop();
}
