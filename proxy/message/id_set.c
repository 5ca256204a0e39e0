#include "proxy/message/id_set.h"

#include "proxy/message/lexer.h"

/* Two ids have one key when lexer_same() holds for them. */
static struct buf key_of(struct span id)
{
    struct buf key = buf_with_limit(id.len * sizeof(uint32_t));

    if (!is_string(id)) {
        buf_add(&key, id);
        return key;
    }
    buf_putc(&key, '"');
    for (struct span inside = string_inside(id); inside.len > 0;) {
        uint32_t code = lexer_take_char(&inside);
        buf_add(&key, (struct span){(const char *)&code, sizeof code});
    }
    return key;
}

/* Nothing stops a client from using an id twice, and each use is owed an answer. */
static json_int_t count_of(const json_t *ids, const struct buf *key)
{
    return json_integer_value(json_object_getn(ids, key->ptr, key->len));
}

static void set_count(json_t *ids, const struct buf *key, json_int_t count)
{
    json_object_setn_new_nocheck(ids, key->ptr, key->len, json_integer(count));
}

json_t *id_set_of(const struct message *batch)
{
    json_t *ids = json_object();

    for (struct message part = {0}; message_next_part(batch, &part);) {
        SCOPED_BUF key = key_of(part.members[MEMBER_ID]);
        if (part.kind == MESSAGE_REQUEST)
            set_count(ids, &key, count_of(ids, &key) + 1);
    }
    return ids;
}

bool id_set_has(const json_t *ids, struct span id)
{
    SCOPED_BUF key = key_of(id);

    return count_of(ids, &key) > 0;
}

bool id_set_take(json_t *ids, struct span id)
{
    SCOPED_BUF key = key_of(id);
    json_int_t count = count_of(ids, &key);

    if (count > 0)
        set_count(ids, &key, count - 1);
    return count > 0;
}

static bool take_if_answered(json_t *ids, struct span message)
{
    struct span id = is_object(message) ? lexer_member(message, "id") : (struct span){0};

    return id.len > 0 && message_count_answers(message) == 1 && id_set_take(ids, id);
}

unsigned id_set_take_answered(json_t *ids, struct span text)
{
    unsigned count = 0;

    if (!lexer_is_json(text))
        return 0;
    text = span_trim(text);
    if (is_object(text))
        return take_if_answered(ids, text);
    for (struct span element = {0}; lexer_next_element(text, &element);)
        count += take_if_answered(ids, element);
    return count;
}
