/* The local URLs: /NAME/mcp, /NAME/sse and /NAME/message. */
#ifndef PROXY_FRONT_PATHS_H
#define PROXY_FRONT_PATHS_H

#include "proxy/front/guest/guest.h"

/* Whether the path could be no server's, whatever their names. The other answers that 404. */
bool paths_is_stray(const struct http_request *request);
void paths_refuse_stray(struct http_request *request);

/* Checks an admitted request's path, method and body, and answers it now or later. */
void paths_serve(struct http_request *request, struct route_table *routes, struct guests *guests);

#endif
