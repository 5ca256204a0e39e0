/*
 * A slot is a copy of its key, and each reply is merged into it. Whenever it then holds something
 * that Redis lacks, it is written back. That one rule covers a save, a write that lost a race or
 * its reply, an outage, and a Redis that comes back empty or out of date.
 */
#include "auth/store/redis/remote.h"
#include "base/log.h"
#include "base/text/text.h"

/* In seconds from the last write. The sign-outs outlast every record that they void. */
#define CALLER_LIFETIME "86400"
#define OWN_LIFETIME "7776000"

/* Past this many, callers' unwritten records are dropped with their slots. They can mint again. */
enum { CLOSED_MAX = 10000 };

/* A read and a write both name these keys, and both return their values. */
enum { AT_RECORD, AT_SIGN_OUTS, AT_CHANGES, KEY_COUNT };

/* ARGV: the versions of the first two keys, the value, its lifetime, and a word for the third. */
#define COMPARE_AND_SET                                                                            \
    "local now = redis.call('MGET', KEYS[1], KEYS[2]) "                                            \
    "if string.sub(now[1] or '', -22) == ARGV[1] and string.sub(now[2] or '', -22) == ARGV[2] "    \
    "then "                                                                                        \
    "  redis.call('SET', KEYS[1], ARGV[3], 'EX', ARGV[4]) "                                        \
    "  if ARGV[5] ~= '' then redis.call('SET', KEYS[3], ARGV[5], 'EX', ARGV[4]) end "              \
    "end "                                                                                         \
    "return redis.call('MGET', KEYS[1], KEYS[2], KEYS[3])"

static bool is_own(const struct mirror *mirror)
{
    return mirror->common.place.caller == NULL;
}

static struct span version_in(struct span sealed)
{
    return span_skip(sealed, sealed.len > VERSION_CHARS ? sealed.len - VERSION_CHARS : 0);
}

static struct span version_of(const struct mirror *mirror)
{
    return (struct span){mirror->version, mirror->version_len};
}

static void set_version(struct mirror *mirror, struct span version)
{
    memcpy(mirror->version, version.ptr, version.len);
    mirror->version_len = (unsigned char)version.len;
}

/* Returns whether the value is another than the one that was expected. */
static bool absorb(struct mirror *mirror, struct span sealed)
{
    struct slot *slot = &mirror->common;

    if (span_equal(version_in(sealed), version_of(mirror)))
        return false;
    set_version(mirror, version_in(sealed));

    json_auto_t *theirs = sealed.len > 0 ? seal_open(slot, sealed) : NULL;
    if (sealed.len > 0 && theirs == NULL) {
        SCOPED char *name = seal_name(slot, "record");
        log_warn("the value of %s in Redis was not sealed for that key, so it is ignored; find out "
                 "who else writes there",
                 name);
    }
    mirror->ahead = stored_merge(slot_draft(slot), theirs) && !slot->store->read_only;
    return true;
}

static void set_command(struct mirror *mirror, struct resp_command *command, bool writing)
{
    struct remote *remote = remote_of(mirror->common.store);

    if (is_own(mirror) && mirror->command != NULL)
        remote->own_commands--;
    if (is_own(mirror) && command != NULL)
        remote->own_commands++;
    mirror->command = command;
    mirror->writing = writing;
}

/* What a sign-out has voided is never used. Where that may be a refresh token, it is erased too. */
void mirrors_apply_sign_outs(struct remote *remote)
{
    struct store *store = &remote->common;
    struct slot *slot;

    store_note_sign_outs(store, json_deep_copy(slot_draft(&remote->sign_outs->common)));
    LIST_FOREACH(slot, &store->own, link) {
        struct mirror *mirror = mirror_of(slot);

        if (mirror->version_len == 0 || slot->generation == slot_latest_generation(slot) ||
            store->read_only)
            continue;
        mirror->ahead = true;
        remote->round_wanted = true;
    }
}

static void on_reply(const redisReply *reply, void *arg)
{
    struct mirror *mirror = arg;
    struct store *store = mirror->common.store;
    struct remote *remote = remote_of(store);
    struct mirror *sign_outs = remote->sign_outs;

    /* Nonsense must not pass for an empty store, which has no pins and no sign-outs. */
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != KEY_COUNT) {
        resp_reject(remote->client);
        return;
    }

    /* It counts as busy until the end, so that nothing here sends its next command too early. */
    store->ever_read = true;
    if (absorb(sign_outs, resp_string_at(reply, AT_SIGN_OUTS))) {
        mirrors_apply_sign_outs(remote);
        mirror_step(sign_outs);
    }
    absorb(mirror, resp_string_at(reply, AT_RECORD));
    remote_note_change(remote, resp_string_at(reply, AT_CHANGES));
    set_command(mirror, NULL, false);
    mirror_step(mirror);
    remote_check_round(remote);
}

static void send_read(struct mirror *mirror)
{
    struct remote *remote = remote_of(mirror->common.store);
    SCOPED char *key = seal_name(&mirror->common, "record");
    const struct span *words = RESP_WORDS(
        SPAN("MGET"), span_of(key), span_of(remote->sign_outs_key), span_of(remote->changes_key));

    set_command(mirror, resp_send(remote->client, words, on_reply, mirror), false);
}

static void send_write(struct mirror *mirror)
{
    struct slot *slot = &mirror->common;
    struct remote *remote = remote_of(slot->store);
    SCOPED char *key = seal_name(slot, "record");
    SCOPED_BUF sealed = buf_with_limit(STORED_MAX);

    if (!seal_record(slot, slot_draft(slot), &sealed)) {
        log_warn("the record %s is too large for Redis, so only this process has it", key);
        send_read(mirror);
        return;
    }

    struct span version = version_in(buf_span(&sealed));
    const struct span *words =
        RESP_WORDS(SPAN("EVAL"), SPAN(COMPARE_AND_SET), SPAN("3"), span_of(key),
                   span_of(remote->sign_outs_key), span_of(remote->changes_key), version_of(mirror),
                   version_of(remote->sign_outs), buf_span(&sealed),
                   span_of(is_own(mirror) ? OWN_LIFETIME : CALLER_LIFETIME),
                   is_own(mirror) ? version : SPAN(""));

    set_command(mirror, resp_send(remote->client, words, on_reply, mirror), true);
    set_version(mirror, version);
}

static void set_in_backlog(struct mirror *mirror, bool in)
{
    if (in && !mirror->in_backlog)
        LIST_INSERT_HEAD(&remote_of(mirror->common.store)->backlog, mirror, backlog_link);
    if (!in && mirror->in_backlog)
        LIST_REMOVE(mirror, backlog_link);
    mirror->in_backlog = in;
}

void mirror_destroy(struct mirror *mirror)
{
    remote_of(mirror->common.store)->closed_count--;
    set_in_backlog(mirror, false);
    slot_destroy(&mirror->common);
}

/* All has been done that can be for now. */
static void rest(struct mirror *mirror, bool failed)
{
    struct slot *slot = &mirror->common;

    slot_publish(slot);
    while (!LIST_EMPTY(&mirror->syncs))
        sync_answer(LIST_FIRST(&mirror->syncs), failed);
    if (!mirror->ahead)
        slot_lift_guard(slot);

    bool has_room = is_own(mirror) || remote_of(slot->store)->closed_count <= CLOSED_MAX;
    if (mirror->closed && !(mirror->ahead && has_room))
        mirror_destroy(mirror);
}

void mirror_step(struct mirror *mirror)
{
    const struct remote *remote = remote_of(mirror->common.store);
    bool ahead = mirror->ahead;

    set_in_backlog(mirror, remote->state != REMOTE_UP && !is_own(mirror));
    if (mirror->command != NULL || remote->state == REMOTE_UNTRIED)
        return;
    if (remote->state == REMOTE_DOWN || !(ahead || mirror->stale)) {
        rest(mirror, remote->state == REMOTE_DOWN);
        return;
    }
    mirror->ahead = mirror->stale = false;
    if (ahead)
        send_write(mirror);
    else
        send_read(mirror);
}

void mirror_interrupt(struct mirror *mirror)
{
    mirror->ahead |= mirror->writing;
    set_command(mirror, NULL, false);
}

/* A reload opens a second slot on a record, which must not be empty because Redis is down. */
static void copy_twins(struct slot *slot)
{
    struct slot *other;

    LIST_FOREACH(other, &slot->store->own, link) {
        if (other == slot || !text_equal(other->place.key, slot->place.key) ||
            !text_equal(other->place.name, slot->place.name))
            continue;
        stored_merge(slot_draft(slot), slot_draft(other));
    }
}

void mirror_open(struct slot *slot)
{
    struct mirror *mirror = mirror_of(slot);

    if (slot->place.key == NULL)
        return;
    if (is_own(mirror))
        copy_twins(slot);
    mirror->stale = true;
    remote_wake(remote_of(slot->store));
    mirror_step(mirror);
}

void mirror_close(struct slot *slot)
{
    struct mirror *mirror = mirror_of(slot);

    mirror->closed = true;
    remote_of(slot->store)->closed_count++;
    if (mirror->command == NULL && !mirror->ahead && LIST_EMPTY(&mirror->syncs))
        mirror_destroy(mirror);
    else
        mirror_step(mirror);
}

void mirror_save(struct slot *slot, int64_t generation, const json_t *changes)
{
    struct mirror *mirror = mirror_of(slot);

    mirror->ahead |= slot_amend(slot, generation, changes);
    mirror_step(mirror);
}

void mirror_sync(struct slot *slot, struct store_sync *sync, store_done *done, void *arg)
{
    struct mirror *mirror = mirror_of(slot);

    sync_enlist(slot->store, &mirror->syncs, sync, done, arg);
    mirror->stale = true;
    remote_wake(remote_of(slot->store));
    mirror_step(mirror);
}
