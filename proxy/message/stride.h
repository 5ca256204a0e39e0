/*
 * Shortcuts through the inside of a JSON string, sixteen bytes at a time. They judge nothing: each
 * passes only whole characters that are sure to be valid, and leaves the rest to the lexer.
 */
#ifndef PROXY_MESSAGE_STRIDE_H
#define PROXY_MESSAGE_STRIDE_H

/* Passes ASCII that needs no escape. */
const char *stride_plain(const char *p, const char *end);

/*
 * Also passes the commonest escapes, and characters of up to three bytes, at a fifth of the pace.
 * A whole escape, or a whole character past ASCII, must end at `p`.
 */
const char *stride_mixed(const char *p, const char *end);

#endif
