#include "proxy/policy/sieve.h"

#include "proxy/message/lexer.h"
#include "proxy/policy/read/value.h"

static const struct list_kind {
    const char *method, *member, *name;
    enum topic topic;
    bool is_template;
} list_kinds[] = {
    {"tools/list", "tools", "name", TOPIC_TOOL, false},
    {"prompts/list", "prompts", "name", TOPIC_PROMPT, false},
    {"resources/list", "resources", "uri", TOPIC_RESOURCE, false},
    {"resources/templates/list", "resourceTemplates", "uriTemplate", TOPIC_RESOURCE, true},
};

struct pass {
    struct rulebook *book;
    struct buf *out;
    const char *copied; /* the text before this is dealt with */
    bool changed, in_doubt;
};

bool sieve_awaits_list(const struct message *request)
{
    for (size_t i = 0; request->kind == MESSAGE_REQUEST && i < COUNT_OF(list_kinds); i++) {
        if (message_is(request, list_kinds[i].method))
            return true;
    }
    return false;
}

static void replace(struct pass *pass, struct span old, struct span with)
{
    buf_add(pass->out, span_between(pass->copied, old.ptr));
    buf_add(pass->out, with);
    pass->copied = old.ptr + old.len;
    pass->changed = true;
}

static bool is_usable(struct pass *pass, const struct list_kind *kind, struct span item)
{
    SCOPED_ACTION action = {0};
    struct span name;

    if (!value_member(item, kind->name, &name) ||
        !action_of_item(&action, kind->topic, kind->is_template, name))
        return false;

    enum ruling ruling = rulebook_decide(pass->book, &action).ruling;
    pass->in_doubt |= ruling == RULING_WHO;
    return ruling == RULING_ALLOW;
}

/* An item goes with the comma before it, and so does the comma before the first that stays. */
static void sift_list(struct pass *pass, const struct list_kind *kind, struct span list)
{
    const char *after_last = list.ptr + 1;
    bool any_seen = false, any_kept = false;

    for (struct span item = {0}; lexer_next_element(list, &item); any_seen = true) {
        if (!is_usable(pass, kind, item)) {
            replace(pass, span_between(after_last, item.ptr + item.len), SPAN(""));
        } else {
            if (any_seen && !any_kept)
                replace(pass, span_between(after_last, item.ptr), SPAN(""));
            any_kept = true;
        }
        after_last = item.ptr + item.len;
    }
}

enum { CACHE_SCOPE = COUNT_OF(list_kinds), FIELD_COUNT };

/* Which comes first in the text, or FIELD_COUNT if all are empty. */
static size_t first_of(const struct span fields[FIELD_COUNT])
{
    size_t first = FIELD_COUNT;

    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (fields[i].len > 0 && (first == FIELD_COUNT || fields[i].ptr < fields[first].ptr))
            first = i;
    }
    return first;
}

static bool sift_result(struct pass *pass, struct span result)
{
    const char *keys[FIELD_COUNT] = {[CACHE_SCOPE] = "cacheScope"};
    struct span fields[FIELD_COUNT];
    bool has_list = false;

    for (size_t i = 0; i < COUNT_OF(list_kinds); i++)
        keys[i] = list_kinds[i].member;
    if (!value_members(result, FIELD_COUNT, keys, fields))
        return false;
    for (size_t i = 0; i < COUNT_OF(list_kinds); i++) {
        if (fields[i].len > 0 && !span_starts(fields[i], "[") && !span_is(fields[i], "null"))
            return false;
        has_list |= fields[i].len > 0;
    }
    for (size_t i; has_list && (i = first_of(fields)) < FIELD_COUNT; fields[i].len = 0) {
        if (i != CACHE_SCOPE)
            sift_list(pass, &list_kinds[i], fields[i]);
        else if (string_is(fields[i], "public") && rulebook_is_personal(pass->book))
            replace(pass, fields[i], SPAN("\"private\"")); /* no cache may share a caller's list */
    }
    return true;
}

enum sifting sieve_message(struct rulebook *book, struct span text, struct buf *out)
{
    struct pass pass = {.book = book, .out = out, .copied = text.ptr};
    struct message message;
    struct error unused;

    if (message_scan(&message, text, &unused) != MESSAGE_OK)
        return SIFT_UNREADABLE;
    for (struct message part = {0}; message_next_part(&message, &part);) {
        if (!sift_result(&pass, part.members[MEMBER_RESULT]))
            return SIFT_UNREADABLE;
    }
    if (pass.changed)
        buf_add(out, span_between(pass.copied, text.ptr + text.len));
    if (out->failed || pass.in_doubt)
        return SIFT_UNREADABLE;
    return pass.changed ? SIFT_CHANGED : SIFT_UNCHANGED;
}
