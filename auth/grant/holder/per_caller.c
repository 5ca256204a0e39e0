/* A caller's holder, which keeps its grant in memory and has a slot only while it needs one. */
#include "auth/grant/ceiling.h"
#include "auth/grant/holder/internal.h"
#include "base/text/text.h"

static void rest(void *arg)
{
    struct holder *holder = arg;

    if (holder->attempts == 0 && holder->slot_seen) {
        slot_close(holder->slot);
        holder->slot = NULL;
    }
}

/* An empty record takes nothing away, since one that lives in memory ends with its slot. */
static void on_caller_record(void *arg)
{
    struct holder *holder = arg;
    struct grant grant = grant_read(slot_get(holder->slot, holder->entry->grant_member));

    if (grant.id != NULL && !text_equal(grant.id, holder_grant(holder).id)) {
        kept_grant_release(holder->kept);
        holder->kept = grant_keep(&grant);
        holder->kept_generation = slot_generation(holder->slot);
    }
    holder->slot_seen = true;
    timer_start(&holder->timer, 0, rest, holder);
    holder_tell_watchers(holder);
}

static void open_caller_slot(struct holder *holder)
{
    struct place place = {holder->key, holder_name(holder), true, holder_caller(holder)};

    holder->slot = slot_open(holder->realm->store, &place, on_caller_record, holder);
}

struct holder *holder_for_nobody(struct holder *entry)
{
    struct holder *holder = holder_new(entry->realm, entry->config, entry->client);

    holder->server = entry->server;
    holder->entry = holder_retain(entry);
    return holder;
}

struct holder *holder_for_caller(struct holder *entry, struct pass *pass)
{
    struct holder *holder = holder_for_nobody(entry);

    holder->uses_oauth = true;
    holder->idp = holder_retain(entry->idp);
    holder->pass = pass_retain(pass);
    holder->key = xstrdup(entry->key);
    holder->grant_member = xstrdup(entry->grant_member);
    holder_take_entry_headers(holder);
    holder_watch(entry, &holder->parent_watcher, holder_tell_watchers, holder);
    open_caller_slot(holder);
    return holder;
}

void holder_begin_attempt(struct holder *holder)
{
    holder->attempts++;
    if (holder->pass != NULL && holder->slot == NULL)
        open_caller_slot(holder);
}

void holder_end_attempt(struct holder *holder)
{
    holder->attempts--;
    if (holder->pass != NULL)
        rest(holder);
}

void holder_save_for_caller(struct holder *holder, json_t *changes)
{
    const json_t *pin = json_object_get(changes, "pin");

    if (pin != NULL && !json_equal(pin, slot_get(holder->entry->slot, "pin"))) {
        json_auto_t *pinning = json_pack("{so}", "pin", json_deep_copy(pin));
        holder_save(holder->entry, pinning);
    }
    json_object_del(changes, "pin");
    if (json_is_null(json_object_get(changes, holder->grant_member))) {
        kept_grant_release(holder->kept);
        holder->kept = NULL;
        holder_tell_watchers(holder);
    }
}

bool holder_keeps_grant(const struct holder *holder)
{
    return holder->kept != NULL && holder->kept_generation >= holder_generation(holder) &&
           ceiling_holds(holder->server, holder->kept->grant.granted);
}
