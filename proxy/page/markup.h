/* What sidekey's own pages are made of. All text that is passed here is shown as text. */
#ifndef PROXY_PAGE_MARKUP_H
#define PROXY_PAGE_MARKUP_H

#include <jansson.h>

#include "base/html.h"
#include "net/http/server.h"

#define STALE_FORM "the form is not from this run of sidekey; load the page again"

enum { NOTICE_MAX = 256 * 1024, POSTED_FORM_MAX = 16 * 1024 };

/* Defuses and escapes it. NULL adds nothing. */
void markup_text(struct buf *out, const char *text);

/* The same between two pieces of our own markup, which are left out with it. */
void markup_wrap(struct buf *out, const char *before, const char *text, const char *after);

/* A copy of an error's message without the "(leg N)" that only the docs explain. */
NEVER_NULL char *markup_plain_words(const char *message);

/* Each name of a scope set, as a chip. */
void markup_scopes(struct buf *out, const char *scope);

/* Opens a form that posts `csrf`, and a `subject` if there is one. */
void markup_form(struct buf *out, const char *action, const char *csrf, const char *subject);

/* The fields of such a form as a new object, or NULL unless it was posted with this `csrf`. */
json_t *markup_read_form(const struct http_request *request, const char *csrf);

/* Ends the page and answers with it. */
void markup_send(struct http_request *request, int status, struct buf *html);

struct notice {
    int status;
    enum html_tone tone;
    const char *heading;
    const char *detail;       /* shown apart, as it may quote a server; may be NULL */
    const char *advice;       /* may be NULL */
    const char *link, *label; /* an http URL or a path of ours; may be NULL */
    bool onward;              /* the browser follows the link by itself */
};

void markup_send_notice(struct http_request *request, struct notice notice);

/* A 403. */
void markup_send_refusal(struct http_request *request, const char *why);

#endif
