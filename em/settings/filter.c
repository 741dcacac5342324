/* Filters: rules such as "-name=test_* +size=..500", read straight from their text. */
#include "em/settings/filter.h"
#include "base/error.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { FILTER_RULE_BYTES = 1024 };

typedef struct filter_rule {
    bool accepts;
    enum { FILTER_NAME, FILTER_MODULE, FILTER_SIZE, FILTER_ORDINAL, FILTER_FIELDS } field;
    const char *pattern;
    uint64_t low, high;
    char text[FILTER_RULE_BYTES];
} filter_rule;

/* N, N..M, N.. or ..M */
static bool filter_read_range(filter_rule *rule, char *at)
{
    bool has_low = isdigit((unsigned char)*at);
    rule->low = rule->high = has_low ? strtoull(at, &at, 10) : 0;
    if (strncmp(at, "..", 2) != 0)
        return has_low && !*at;
    at += 2;
    rule->high = isdigit((unsigned char)*at) ? strtoull(at, &at, 10) : UINT64_MAX;
    return !*at && rule->low <= rule->high;
}

/* A comma, white space or a no-break space; 0 for anything else. */
static size_t filter_separator_bytes(const char *at)
{
    if (*at && strchr(", \t\r\n", *at))
        return 1;
    return at[0] == '\xc2' && at[1] == '\xa0' ? 2 : 0;
}

/* Reads the rule at `*filter` and steps over it. Returns EM_ERR_NOT_FOUND at the end. */
static em_status filter_read_rule(const char **filter, filter_rule *rule)
{
    static const char *const fields[] = {"name=", "module=", "size=", "ordinal="};
    const char *start = *filter;
    while (filter_separator_bytes(start))
        start += filter_separator_bytes(start);
    size_t length = 0;
    while (start[length] && !filter_separator_bytes(start + length))
        length++;
    *filter = start + length;
    if (!length)
        return EM_ERR_NOT_FOUND;
    if (length >= sizeof rule->text)
        return emi_fail(EM_ERR_FORMAT, "a filter rule may take %d bytes", FILTER_RULE_BYTES - 1);
    memcpy(rule->text, start, length);
    rule->text[length] = '\0';
    rule->accepts = *start != '-';
    char *field = rule->text + (*start == '+' || *start == '-');
    for (rule->field = FILTER_NAME; rule->field < FILTER_FIELDS; rule->field++) {
        size_t skip = strlen(fields[rule->field]);
        if (strncasecmp(field, fields[rule->field], skip) != 0)
            continue;
        rule->pattern = field + skip;
        if (rule->field <= FILTER_MODULE || filter_read_range(rule, field + skip))
            return EM_OK;
    }
    return emi_fail(EM_ERR_FORMAT,
                    "bad filter rule '%.80s': expected + or -, then name=GLOB, module=GLOB, "
                    "size=LOW..HIGH or ordinal=LOW..HIGH",
                    rule->text);
}

em_status emi_filter_check(const char *filter)
{
    filter_rule rule;
    em_status status;
    while ((status = filter_read_rule(&filter, &rule)) == EM_OK)
        continue;
    return status == EM_ERR_NOT_FOUND ? EM_OK : status;
}

static bool filter_matches(const filter_rule *rule, const em_method *method, uint32_t ordinal)
{
    if (rule->field <= FILTER_MODULE)
        return fnmatch(rule->pattern,
                       rule->field == FILTER_NAME ? method->name : method->module->name, 0) == 0;
    uint64_t number = rule->field == FILTER_SIZE ? method->size : ordinal;
    return number >= rule->low && number <= rule->high;
}

bool emi_filter_accepts(const char *filter, const em_method *method, uint32_t ordinal)
{
    filter_rule rule;
    bool otherwise = true;
    while (*filter && filter_read_rule(&filter, &rule) == EM_OK) {
        if (filter_matches(&rule, method, ordinal))
            return rule.accepts;
        otherwise &= !rule.accepts;
    }
    return otherwise;
}
