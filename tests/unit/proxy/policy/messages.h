/* Rules and messages for the policy's tests. In all JSON here, ' stands for ". */
#ifndef TESTS_UNIT_PROXY_POLICY_MESSAGES_H
#define TESTS_UNIT_PROXY_POLICY_MESSAGES_H

#define ALLOW(keys) "{'effect':'allow'," keys "},"
#define DENY(keys) "{'effect':'deny'," keys "},"
#define ONLY(rules) "{'rules':[" rules "]}"
#define ALL_BUT(rules) "{'default':'allow','rules':[" rules "]}"

#define ASK(method, params) "{'jsonrpc':'2.0','id':1,'method':'" method "','params':{" params "}}"
#define TELL(method, params) "{'jsonrpc':'2.0','method':'" method "','params':{" params "}}"
#define TOOL(name) ASK("tools/call", "'name':'" name "'")
#define TOOL_WITH(name, arguments)                                                                 \
    ASK("tools/call", "'name':'" name "','arguments':{" arguments "}")
#define READ(uri) ASK("resources/read", "'uri':'" uri "'")
#define UPDATED(uri) TELL("notifications/resources/updated", "'uri':'" uri "'")

#define ANSWER(members) "{'jsonrpc':'2.0','id':1,'result':{" members "}}"
#define TOOLS(items) ANSWER("'tools':[" items "]")

#endif
