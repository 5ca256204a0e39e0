#include "proxy/policy/sieve.h"

#include "base/text/json.h"
#include "tests/unit/config/fixture.h"
#include "tests/unit/proxy/policy/messages.h"

#define POLICY                                                                                     \
    ONLY(ALLOW("'tools':['a*'],'prompts':['p'],'resources':['doc://pub/*','one://only']")          \
             ALLOW("'tools':['b'],'arguments':{'/x':[1]}") DENY("'tools':['*drop']")               \
                 DENY("'tools':['ax'],'arguments':{'/x':[1]}")                                     \
                     DENY("'resources':['doc://pub/hr/*']"))

static const char *sifted_under(const char *policy, const char *json)
{
    SCOPED_CONFIG *config = fixture_load_policy(policy, NULL);
    struct rulebook *book = rulebook_new(config, &config->servers[0]);
    SCOPED_BUF out = buf_with_limit(strlen(json) + 1);
    enum sifting sifting = sieve_message(book, span_of(quoted(json)), &out);

    rulebook_free(book);
    return sifting == SIFT_CHANGED     ? text_of("%s", buf_text(&out))
           : sifting == SIFT_UNCHANGED ? "unchanged"
                                       : "unreadable";
}

#define assert_sifted(json, expected) cr_assert_str_eq(sifted_under(POLICY, json), quoted(expected))

TEST(sieve, drops_what_can_never_be_used_and_keeps_every_other_byte)
{
    assert_sifted(ANSWER("'tools':[{'name':'z'}, {'n':1e999, 'name':'\\u0061'} ,{'name':'aDROP'},"
                         "{'name':'b'},{'name':'ax'},{'name':'z'} ],'nextCursor':'c'"),
                  ANSWER("'tools':[{'n':1e999, 'name':'\\u0061'},{'name':'b'},{'name':'ax'} ],"
                         "'nextCursor':'c'"));
    assert_sifted(ANSWER("'resources':[{'uri':'doc://pub/a'},{'uri':'doc://pub/../a','name':'a'}],"
                         "'prompts':[{'name':'a'},{'name':'p'}]"),
                  ANSWER("'resources':[{'uri':'doc://pub/a'}],'prompts':[{'name':'p'}]"));
    assert_sifted("[" TOOLS("{'name':'z'}") "]", "[" TOOLS("") "]");
    assert_sifted(TOOLS("{'name':'a'}"), "unchanged");
    assert_sifted(ANSWER("'tools':null,'content':[{'tools':[1]}]"), "unchanged");
    assert_sifted(TELL("notifications/message", "'tools':[1]"), "unchanged");
}

TEST(sieve, keeps_a_template_that_can_make_an_allowed_uri)
{
#define TEMPLATE(text) "{'uriTemplate':'" text "'}"
#define KEPT TEMPLATE("doc://pub/{a}.md") "," TEMPLATE("doc://{path}") "," TEMPLATE("one://{a}")
    assert_sifted(
        ANSWER("'resourceTemplates':[" KEPT "," TEMPLATE("doc://hr/{a}") "," TEMPLATE(
            "doc://pub/hr/{a}") "," TEMPLATE("one://{a}/more") "," TEMPLATE("doc://") "]"),
        ANSWER("'resourceTemplates':[" KEPT "]"));
}

TEST(sieve, fails_closed)
{
    assert_sifted(TOOLS("'a',{},{'name':1},{'name':'a','Name':'z'},{'name':'a\\u0000'}"),
                  TOOLS(""));
    assert_sifted(ANSWER("'tools':[],'tools':[{'name':'z'}]"), "unreadable");
    assert_sifted(ANSWER("'Tools':[{'name':'z'}]"), "unreadable");
    assert_sifted(ANSWER("'tools':{'name':'z'}"), "unreadable");
    assert_sifted(ANSWER("'tools':[{'name':'z'},]"), "unreadable");
    cr_assert_str_eq(sifted_under(ALL_BUT(DENY("'groups':['g']")), TOOLS("{'name':'a'}")),
                     "unreadable");
}

TEST(sieve, drops_word_of_a_resource_that_may_not_be_subscribed_to)
{
#define OPEN UPDATED("doc://pub/a")
#define CLOSED UPDATED("doc://pub/hr/a")
    assert_sifted(OPEN, "unchanged");
    assert_sifted(CLOSED, "");
    assert_sifted(TELL("notifications/resources/updated", ""), "");
    assert_sifted(UPDATED("doc://pub/a','uri':'doc://pub/hr/a"), "");
    assert_sifted("[" CLOSED "," TOOLS("{'name':'z'}") "," CLOSED "," OPEN "]",
                  "[" TOOLS("") "," OPEN "]");
    assert_sifted("[" CLOSED "," CLOSED "]", "");
    cr_assert_str_empty(sifted_under(ALL_BUT(DENY("'groups':['g']")), OPEN));
}

TEST(sieve, a_list_that_depends_on_the_caller_is_private)
{
    const char *list = ANSWER("'cacheScope':'public','tools':[{'name':'a'}]");

    assert_sifted(list, "unchanged");
    cr_assert_str_eq(sifted_under(ALL_BUT(DENY("'groups':['g'],'tools':['z']")), list),
                     quoted(ANSWER("'cacheScope':'private','tools':[{'name':'a'}]")));
}

TEST(sieve, leaves_valid_json_whichever_items_go)
{
    uint64_t seed = 3;

    for (uint32_t length = 1; length <= 50000; length += length < 40 ? 1 : 49960) {
        SCOPED_BUF items = buf_with_limit(1 << 22);
        json_auto_t *expected = json_array();

        for (uint32_t i = 0; i < length; i++) {
            bool kept = seeded_below(&seed, 2);
            buf_printf(&items, "%*s{'name':'%c','i':%u},", (int)seeded_below(&seed, 3), "",
                       kept ? 'a' : 'z', i);
            if (kept)
                json_array_append_new(expected, json_pack("{ss si}", "name", "a", "i", i));
        }
        json_auto_t *answer = json_parse_object(
            span_of(sifted_under(POLICY, text_of(TOOLS("%s{'name':'z'}"), buf_text(&items)))));
        cr_assert(
            json_equal(json_object_get(json_object_get(answer, "result"), "tools"), expected));
    }
}
