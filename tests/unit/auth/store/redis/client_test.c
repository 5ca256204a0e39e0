#include <unistd.h>

#include "auth/store/redis/client.h"
#include "tests/unit/auth/store/redis/server.h"
#include "tests/unit/auth/store/view.h"
#include "tests/unit/auth/world/world.h"
#include "tests/unit/support/cert.h"
#include "tests/unit/support/resolver.h"
#include "tests/unit/support/tunnel.h"

#define PASSWORD "HUNTER/two"
#define NARROW_USER "user fleet on >" PASSWORD " ~sidekey:* +ping +select +mget +eval +set +del"

/* The failure of a save through this URL, or NULL. */
static const char *try_url(struct redis *redis, const char *url)
{
    SCOPED_VIEW view;

    redis->config.url = (char *)url;
    view_open(&view, "wiki", redis->config);
    view_claim(&view);
    RUN_UNTIL(view.answered);
    return view_save(&view, "grant", "g");
}

TEST(resp, signs_in_with_the_documented_rights_and_selects_the_database)
{
    SCOPED_REDIS redis;
    unsigned port = free_port();

    redis_start(&redis, text_of("port %u\n" NARROW_USER, port));
    cr_assert_null(try_url(&redis, text_of("redis://fleet:" PASSWORD "@localhost:%u/3", port)));
    cr_assert_str_eq(redis_ask(&redis, "KEYS *"), "");
    redis_ask(&redis, "SELECT 3");
    cr_assert_str_neq(redis_ask(&redis, "KEYS *:record:*"), "");
    assert_contains(try_url(&redis, text_of("redis://localhost:%u/99", port)), "out of range");
}

TEST(resp, says_what_is_wrong_with_the_password_and_never_quotes_it)
{
    SCOPED_REDIS redis;
    const char *socket = scratch_path("redis.sock");

    redis_start(&redis, "requirepass right");
    cr_assert_null(try_url(&redis, text_of("unix://:right@%s", socket)));
    assert_contains(try_url(&redis, text_of("unix://%s", socket)), "wants a password");
    assert_contains(try_url(&redis, text_of("unix://:" PASSWORD "@%s", socket)), "(WRONGPASS)");

    /* This one answers with the command's arguments. */
    redis_kill(&redis);
    redis_start(&redis, "rename-command AUTH \"\"");
    const char *failure = try_url(&redis, text_of("unix://:" PASSWORD "@%s", socket));
    assert_contains(failure, "refused the user name and password");
    cr_assert_null(strstr(failure, "HUNTER"));
}

TEST(resp, verifies_the_certificate_under_rediss)
{
    struct cert authority = cert_authority("Redis CA");
    struct cert cert = cert_issue(authority, "redis", "DNS:localhost");
    unsigned port = free_port();
    SCOPED_REDIS redis;

    redis_start(&redis,
                text_of("tls-port %u\ntls-cert-file %s\ntls-key-file %s\ntls-auth-clients no", port,
                        cert.cert_file, cert.key_file));
    assert_contains(try_url(&redis, text_of("rediss://localhost:%u", port)), "certificate");
    cr_assert_eq(symlink(authority.cert_file, scratch_path("ca.pem")), 0);
    assert_contains(try_url(&redis, text_of("rediss://127.0.0.1:%u", port)), "certificate");
    cr_assert_null(try_url(&redis, text_of("rediss://localhost:%u", port)));
}

TEST(resp, a_slow_name_server_holds_nothing_up_and_no_proxy_is_used)
{
    struct tunnel *proxy = tunnel_start();
    unsigned port = free_port();
    SCOPED_REDIS redis;
    struct view view = {0};
    struct error err;

    redis_start(&redis, text_of("port %u", port));
    redis.config.url = (char *)text_of("redis://cache.test:%u", port);
    view.outbound = outbound_new(
        &(struct outbound_options){.proxy = text_of("http://127.0.0.1:%u", proxy->port)}, &err);
    view.store = store_new("unused", &redis.config, view.outbound, false);
    resolver_hold(true);
    view.slot = slot_open(view.store, &(struct place){"wiki", "wiki", true, "ann"}, NULL, NULL);
    RUN_UNTIL(resolver_busy() > 0);
    time_skip(3001);
    assert_contains(view_save(&view, "grant", "g"), "has yet to take the connection");
    resolver_hold(false);
    RUN_UNTIL(*redis_ask(&redis, "KEYS *:record:*") != '\0');
    cr_assert_eq(proxy->requests, 0);
    view_close(&view);
    tunnel_free(proxy);
}

TEST(resp, gives_up_on_a_server_that_is_not_redis)
{
    SCOPED_WORLD *w = world_open();
    struct redis redis = {.config.key_command = (char *)"echo 0123456789abcdef"};

    assert_contains(try_url(&redis, text_of("redis%s", mock_url(w->server, "") + strlen("http"))),
                    "not the Redis protocol");
}

static void note_failure(const char *why, void *failure)
{
    *(const char **)failure = text_of("%s", why);
}

/* hiredis sets room aside for every element as soon as it is told how many will come. */
TEST(resp, gives_up_on_a_list_that_no_command_of_ours_gets)
{
    static const struct resp_events events = {.failed = note_failure};
    static const char *const replies[] = {"*1000000\r\n", "*1\r\n*1\r\n"};
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct redis_url url;

    cr_assert_null(redis_url_parse(text_of("unix://%s", scratch_path("fake")), &url));
    cr_assert(bind(listener, &url.socket.any, url.socket.len) == 0 && listen(listener, 1) == 0);
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        const char *failure = NULL;
        int fd = -1;

        resp_open(NULL, &url, &events, &failure);
        RUN_UNTIL((fd = accept(listener, NULL, NULL)) >= 0);
        cr_assert_eq(write(fd, replies[i], strlen(replies[i])), strlen(replies[i]));
        RUN_UNTIL(failure != NULL);
        assert_contains(failure, "not the Redis protocol");
        close(fd);
    }
    close(listener);
    redis_url_free(&url);
}
