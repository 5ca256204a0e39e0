#include "base/text/field.h"

#include <ctype.h>

static bool is_token_char(char c)
{
    return isalnum((unsigned char)c) || (c != '\0' && strchr("!#$%&'*+-.^_`|~", c) != NULL);
}

bool field_name_is_valid(struct span name)
{
    for (size_t i = 0; i < name.len; i++) {
        if (!is_token_char(name.ptr[i]))
            return false;
    }
    return name.len > 0;
}

bool field_value_is_valid(struct span value)
{
    for (size_t i = 0; i < value.len; i++) {
        if (iscntrl((unsigned char)value.ptr[i]) && value.ptr[i] != '\t')
            return false;
    }
    return true;
}
