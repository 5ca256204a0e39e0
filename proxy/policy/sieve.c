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

/* The way through one JSON list. */
struct walk {
    const char *after_last;
    bool any_gone, any_kept;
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

/* Whether or not the element stays, the list around it must keep the right commas. */
static void sift_element(struct pass *pass, struct walk *walk, struct span element, bool stays)
{
    const char *end = element.ptr + element.len;

    if (!stays)
        replace(pass, span_between(walk->after_last, end), SPAN(""));
    else if (walk->any_gone && !walk->any_kept)
        replace(pass, span_between(walk->after_last, element.ptr), SPAN(""));
    walk->any_gone |= !stays;
    walk->any_kept |= stays;
    walk->after_last = end;
}

static void sift_list(struct pass *pass, const struct list_kind *kind, struct span list)
{
    struct walk walk = {.after_last = list.ptr + 1};

    for (struct span item = {0}; lexer_next_element(list, &item);)
        sift_element(pass, &walk, item, is_usable(pass, kind, item));
}

/* A client may hold a subscription with the server itself, from before it was denied. */
static bool is_denied_update(const struct pass *pass, const struct message *message)
{
    if (!message_is(message, "notifications/resources/updated"))
        return false;

    SCOPED_ACTION action = {0};
    return !action_of_update(&action, message) ||
           rulebook_decide(pass->book, &action).ruling != RULING_ALLOW;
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

    /* Only a batch has a "[" here, and only in a batch can one part go and another stay. */
    struct walk walk = {.after_last = message.text.ptr + (message.kind == MESSAGE_BATCH)};
    for (struct message part = {0}; message_next_part(&message, &part);) {
        bool stays = !is_denied_update(&pass, &part);

        sift_element(&pass, &walk, part.text, stays);
        if (stays && !sift_result(&pass, part.members[MEMBER_RESULT]))
            return SIFT_UNREADABLE;
    }
    if (!walk.any_kept) {
        buf_free(out);
        return SIFT_CHANGED;
    }
    if (pass.changed)
        buf_add(out, span_between(pass.copied, text.ptr + text.len));
    if (out->failed || pass.in_doubt)
        return SIFT_UNREADABLE;
    return pass.changed ? SIFT_CHANGED : SIFT_UNCHANGED;
}
