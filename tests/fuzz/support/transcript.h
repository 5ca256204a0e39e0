/* The HTTP/1.1 messages that the proxy has sent on one connection. */
#ifndef TESTS_FUZZ_SUPPORT_TRANSCRIPT_H
#define TESTS_FUZZ_SUPPORT_TRANSCRIPT_H

#include "net/http/parser.h"

/* Set `rest`, and zero the others. They describe the latest message. */
struct transcript {
    struct span rest;
    struct http_parser parser;
    struct buf body;
    bool is_whole;
};

/* Requires that the next one is well-formed, as far as it goes. Call it until it returns false. */
bool transcript_next(struct transcript *transcript, llhttp_type_t type);

#endif
