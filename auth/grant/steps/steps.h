/*
 * The inside of an attempt. It runs one step at a time, and each step ends by starting another or
 * by concluding the attempt. choice.c picks the branch:
 *
 *   helper - claim - authority -+- ema ------------------------+- token
 *                               +- machine --------------------+
 *                               +- refresh --------------------+
 *                               |     |                        |
 *                               +- prompt -+- client - code ---+
 *                                          +- client - device -+
 */
#ifndef AUTH_GRANT_STEPS_STEPS_H
#define AUTH_GRANT_STEPS_STEPS_H

#include "auth/grant/attempt.h"
#include "auth/oauth/token/request.h"

typedef void attempt_step(struct attempt *a);

/* Whom to ask, and for what. It is the attempt's own, so nothing changes it under a sign-in. */
struct authority {
    struct provider *provider;
    bool looked_up; /* just now, rather than remembered */
    bool thorough;  /* nothing remembered will do */
    char *resource, *metadata_url;
    char *offered_scope; /* by the resource metadata */
    bool dpop_required;
};

/* The attempt's turn at signing in. */
struct flow {
    struct turn *turn;
    bool waiting; /* for the turn */
    bool shown;   /* a person has been given something to act on */
    struct timer timeout;

    struct signin *signin;
    struct timer port_retry;
    unsigned port_tries;
    struct child *browser;
    bool browser_opened;
    char *code;
    struct device_grant *device;

    bool without_offline, registered; /* each remedy is tried once */
};

struct ema_legs {
    struct attempt *session; /* on the IdP's holder */
    char *max_age;           /* set once the IdP has asked for a more recent sign-in */
    bool renewed;            /* the session has been replaced once for being refused */
    struct error refusal;    /* that called for another session */

    char *session_id, *subject, *account;
    char *scope; /* as the IdP granted it */
    bool without_scope;
};

struct attempt {
    struct holder *holder;
    struct realm *realm;
    LIST_ENTRY(attempt) link;
    const struct attempt_events *events; /* NULL once cancelled */
    void *arg;
    struct order order;
    char *replaces, *more_scope, *max_age, *probe; /* what `order` points at */
    int64_t started_ms;

    struct watcher watcher;
    int64_t generation; /* negative until the record has been read */
    json_t *held_json;
    struct grant held; /* the grant that is to be replaced, as last read */

    struct authority authority;
    struct client_config client; /* borrows from the config and from `client_json` */
    json_t *client_json;         /* unless the client is the configured one */
    char *scope;                 /* to ask for */
    struct jwk *dpop_key;
    bool refreshing, scope_omitted;

    json_t *fresh;   /* the new grant, until it is saved */
    json_t *changes; /* to the record: saved however the attempt ends */
    bool committed;  /* cancelling now could lose a refresh token */

    /* The step under way, and what it waits for. */
    enum auth_step step;
    int64_t step_began_ms;
    attempt_step *then;
    token_done *on_token;
    struct timer timer;
    struct claim claim;
    struct store_sync sync;
    struct child *helper;
    struct fetch *fetch;
    struct resource_lookup *resource_lookup;
    struct provider_lookup *provider_lookup;
    struct registration *registration;
    struct token_file *file;
    struct token_call *call;
    struct id_verifier *verifier;
    struct id_check *check;
    struct flow flow;
    struct ema_legs ema;

    bool concluded, prompted;
    enum outcome outcome;
    struct error failure;
};

/* attempt.c */

/* Copies the holder's grant to `held`, unless it is from another issuer than the authority. */
void attempt_read_held(struct attempt *a);

/* Each of these brings `held` up to date before `then`. */
void attempt_claim(struct attempt *a, attempt_step *then);
void attempt_sync(struct attempt *a, attempt_step *then); /* it saves `changes` too */

/* Takes `value`. NULL removes the member. */
void attempt_change(struct attempt *a, const char *member, json_t *value);

void attempt_begin_step(struct attempt *a, enum auth_step step);
void attempt_report(struct attempt *a, const char *format, ...) PRINTF_LIKE(2);
void attempt_report_refusal(struct attempt *a, const char *detail);
void attempt_announce(struct attempt *a, const struct prompt *prompt);

/* Cancels what the step waits for. The claim, the turn and the callback listener stay. */
void attempt_interrupt(struct attempt *a);

/* Saves any changes and delivers the outcome. `a` lasts until control returns to the loop. */
void attempt_conclude(struct attempt *a, enum outcome outcome, const struct error *failure);

/* The same, after reporting `failure`, if there is one, as the step's. */
void attempt_end(struct attempt *a, enum outcome outcome, const struct error *failure);

/* The same with OUTCOME_FAILED: for a new error, or one that lacks its step or its cause. */
void attempt_fail(struct attempt *a, enum reason reason, const char *format, ...) PRINTF_LIKE(3);
void attempt_fail_at(struct attempt *a, const char *step, const struct error *failure);
void attempt_fail_for(struct attempt *a, enum cause cause, const char *seen,
                      const struct error *failure);

/* choice.c */
void choice_start(struct attempt *a);

/* Whether the holder now has what was ordered. */
bool attempt_is_filled(const struct attempt *a);

/* helper.c */
void helper_run(struct attempt *a, attempt_step *then);

/* authority.c */
void authority_probe(struct attempt *a, attempt_step *then);
void authority_find(struct attempt *a, attempt_step *then);
void authority_free(struct authority *authority);

/* Sets `scope` and `dpop_key`, from the authority and the held grant. */
void authority_set_terms(struct attempt *a);

/* client.c */

/* The configured client, else the one that a client ID metadata document describes. */
bool client_choose_fixed(struct attempt *a);
void client_choose_held(struct attempt *a);

/* For a sign-in, so it may register. `redirect_uri` is NULL for the device grant. */
void client_find(struct attempt *a, const char *redirect_uri, attempt_step *then);

/* Drops the registration in use, so that client_find() makes another. False if there is none. */
bool client_forget(struct attempt *a);

/* token.c */

/* To the authority's token endpoint, from the chosen client. */
struct token_request token_request_for(const struct attempt *a, const struct token_field *fields);
void token_send(struct attempt *a, const struct token_field *fields, token_done *done);

/* Makes the reply the holder's grant, and concludes. `how` completes "issued a token ...". */
void token_keep(struct attempt *a, const struct token_reply *reply, const char *how);

/* Fails with the reply's error, the name of the step and the likely fix. */
void token_fail(struct attempt *a, const char *step, const struct token_reply *reply);

/* Scopes that a step-up added may have been withdrawn since, so the next try is without them. */
void token_forget_step_ups(struct attempt *a);

/* The grants that need nobody. */
void ema_start(struct attempt *a);
void ema_free(struct ema_legs *ema);
void machine_start(struct attempt *a);
void refresh_start(struct attempt *a);

/* prompt.c */
void prompt_start(struct attempt *a);
void prompt_on_change(struct attempt *a);
void prompt_show(struct attempt *a, struct prompt prompt);
void prompt_report_success(struct attempt *a);
const char *prompt_title(const struct attempt *a);

/* With offline_access where that is in order. Free it. */
char *prompt_scope(const struct attempt *a);

/* Whether a refusal of the scope may be due to offline_access, which is then left out. */
bool prompt_drop_offline(struct attempt *a, const char *refusal);

/* Leaves word for other processes of a sign-in that came to nothing. */
void prompt_note_ending(struct attempt *a);
void prompt_close(struct attempt *a, const struct error *failure);

/* The grants that need a person, for an attempt that has the turn. */
void code_start(struct attempt *a);
void device_start(struct attempt *a);

#endif
