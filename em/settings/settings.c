/* Reads KEY=VALUE text into the table of settings. */
#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "em/settings/filter.h"
#include "em/settings/table.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SETTINGS_LARGEST 9007199254740992.0 /* 2^53: a double holds every integer up to it */

static const em_setting settings_table[] = {
#define EMI_SETTING_ROW(NAME, key, type, ...) {key, EM_SETTING_##type, __VA_ARGS__},
    EMI_SETTINGS_TABLE(EMI_SETTING_ROW)
#undef EMI_SETTING_ROW
};

typedef struct settings_word {
    const char *word;
    double number;
} settings_word;

static bool settings_look_up(const settings_word *words, const char *text, double *number)
{
    for (; words->word; words++) {
        if (strcasecmp(words->word, text) == 0) {
            *number = words->number;
            return true;
        }
    }
    return false;
}

/* The host's locale may write a decimal comma. Asking for "C" allocates nothing. */
static double settings_read_decimal(const char *text, char **end)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    errno = 0;
    double number = strtod_l(text, end, plain);
    freelocale(plain);
    return number;
}

/* Spaces, tabs and no-break spaces. */
static size_t settings_space_bytes(const char *text)
{
    size_t bytes = strspn(text, " \t");
    while (strncmp(text + bytes, "\xc2\xa0", 2) == 0)
        bytes += 2 + strspn(text + bytes + 2, " \t");
    return bytes;
}

/* Whether it is written as much of the world writes thousands, as in 10.000. */
static bool settings_may_group_thousands(const char *text)
{
    static const char digits[] = "0123456789";
    text += *text == '+' || *text == '-';
    size_t whole = strspn(text, digits);
    return whole >= 1 && whole <= 3 && *text != '0' && text[whole] == '.' &&
           strspn(text + whole + 1, digits) == 3 && !strpbrk(text, "eE");
}

static em_status settings_read_number(const em_setting *row, const char *text, double *number)
{
    static const settings_word switches[] = {{"on", 1},    {"off", 0}, {"true", 1},
                                             {"false", 0}, {"yes", 1}, {"no", 0},
                                             {"1", 1},     {"0", 0},   {NULL, 0}};
    static const settings_word units[] = {{"ns", 1},  {"us", 1e3},   {"µs", 1e3},  {"ms", 1e6},
                                          {"s", 1e9}, {"min", 6e10}, {"h", 36e11}, {NULL, 0}};
    static const char *const kinds[] = {
        [EM_SETTING_INTEGER] = "a whole number",
        [EM_SETTING_REAL] = "a number",
        [EM_SETTING_SWITCH] = "on or off",
        [EM_SETTING_DURATION] = "a time with a unit (ns, us, ms, s, min, h)",
    };
    double high = row->low == 0 && row->high == 0 ? SETTINGS_LARGEST : row->high;
    bool valid, vanishes = false;
    if (row->type == EM_SETTING_SWITCH) {
        valid = settings_look_up(switches, text, number);
    } else {
        char *end;
        double unit = 1;
        double written = settings_read_decimal(text, &end);
        vanishes = errno == ERANGE;
        valid = end != text && isfinite(written);
        if (row->type == EM_SETTING_DURATION && (*end || written != 0))
            valid = valid && settings_look_up(units, end + settings_space_bytes(end), &unit);
        else
            valid = valid && !*end;
        *number = row->type == EM_SETTING_DURATION ? round(written * unit) : written;
        vanishes = *number == 0 && (vanishes || written != 0);
        if (valid && settings_may_group_thousands(text) &&
            (row->type == EM_SETTING_INTEGER ||
             (*number * 1000 >= row->low && *number * 1000 <= high)))
            return emi_fail(EM_ERR_FORMAT,
                            "'%.*s' is ambiguous for %s: its point may mark thousands, so write "
                            "%.0f%s or %.*f%s",
                            EMI_SETTINGS_QUOTED_BYTES, text, row->key, written * 1000, end,
                            written == floor(written) ? 0 : 4, written, end);
        valid = valid && (row->type != EM_SETTING_INTEGER || *number == floor(*number));
    }
    if (!valid)
        return emi_fail(EM_ERR_FORMAT, "%s takes %s, not '%.*s'", row->key, kinds[row->type],
                        EMI_SETTINGS_QUOTED_BYTES, text);
    if (vanishes)
        return emi_fail(EM_ERR_FORMAT, "'%.*s' is too small for %s to tell from 0",
                        EMI_SETTINGS_QUOTED_BYTES, text, row->key);
    if (*number < row->low || *number > high) {
        const char *unit = row->type == EM_SETTING_DURATION ? "ns" : "";
        return emi_fail(EM_ERR_FORMAT, "%s goes from %.16g%s to %.16g%s, not to '%.*s'", row->key,
                        row->low, unit, high, unit, EMI_SETTINGS_QUOTED_BYTES, text);
    }
    return EM_OK;
}

static em_status settings_read_value(const em_setting *row, const char *text, double *number)
{
    *number = 0;
    if (row == &settings_table[EMI_SET_TIER_FILTER])
        return emi_filter_check(text);
    return row->type == EM_SETTING_TEXT ? EM_OK : settings_read_number(row, text, number);
}

emi_setting_value *emi_settings_find(const emi_settings *settings, const char *key)
{
    for (size_t i = 0; i < settings->count; i++)
        if (strcasecmp(settings->values[i].row->key, key) == 0)
            return &settings->values[i];
    return NULL;
}

/* Edits from one to the other. A key that contains what was typed is as near as one typo. */
static size_t settings_distance(const char *typed, const char *key)
{
    if (*typed && strcasestr(key, typed))
        return 1;
    size_t length = strlen(key), row[EMI_SETTINGS_KEY_BYTES + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; typed[i] && i < EMI_SETTINGS_KEY_BYTES; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (strncasecmp(typed + i, key + j - 1, 1) != 0);
            diagonal = row[j];
            row[j] = emi_min(replaced, emi_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

em_status emi_settings_refuse_key(const emi_settings *settings, const char *typed)
{
    const char *nearest = "";
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < settings->count; i++) {
        size_t distance = settings_distance(typed, settings->values[i].row->key);
        if (distance < least) {
            least = distance;
            nearest = settings->values[i].row->key;
        }
    }
    return emi_fail(EM_ERR_NOT_FOUND, "unknown setting '%.*s'; the nearest is '%s'",
                    EMI_SETTINGS_QUOTED_BYTES, typed, nearest);
}

em_status emi_settings_add(emi_settings *settings, const em_allocator *allocator,
                           const em_setting *table, size_t count)
{
    if (!EMI_RESERVE(allocator, settings->values, settings->capacity,
                     emi_add_sat(settings->count, count)))
        return emi_fail_memory();
    emi_settings more = *settings;
    for (const em_setting *row = table; row < table + count; row++) {
        if (!row->key || !*row->key || strlen(row->key) > EMI_SETTINGS_KEY_BYTES || !row->initial ||
            !row->help || (unsigned)row->type > EM_SETTING_TEXT)
            return emi_fail(EM_ERR_ARGUMENT,
                            "setting %td needs a key of 1 to %d bytes, a type, a value and help",
                            row - table, EMI_SETTINGS_KEY_BYTES);
        if (emi_settings_find(&more, row->key))
            return emi_fail(EM_ERR_EXISTS, "the setting %s is already defined", row->key);
        emi_setting_value *value = &more.values[more.count++];
        *value = (emi_setting_value){.row = row};
        if (settings_read_value(row, row->initial, &value->number) != EM_OK)
            return EM_ERR_ARGUMENT;
    }
    *settings = more;
    return EM_OK;
}

em_status emi_settings_init(emi_settings *settings, const em_allocator *allocator)
{
    return emi_settings_add(settings, allocator, settings_table,
                            sizeof settings_table / sizeof *settings_table);
}

void emi_settings_free(emi_settings *settings, const em_allocator *allocator)
{
    for (size_t i = 0; i < settings->count; i++)
        emi_free(allocator, settings->values[i].text);
    emi_free(allocator, settings->values);
}

/* Takes spaces, no-break spaces and one pair of quotes off both ends. */
static char *settings_trim(char *text)
{
    char *end = text + strlen(text);
    text += settings_space_bytes(text);
    while (end > text && (end[-1] == ' ' || end[-1] == '\t' ||
                          (end - text > 1 && strncmp(end - 2, "\xc2\xa0", 2) == 0)))
        end -= end[-1] == '\xa0' ? 2 : 1;
    if (end - text > 1 && (*text == '"' || *text == '\'') && end[-1] == *text) {
        text++;
        end--;
    }
    *end = '\0';
    return text;
}

/* Reads one line into `staged`, whose texts then point into the line. */
static em_status settings_read_line(emi_settings *staged, char *line)
{
    for (char *mark = line; (mark = strchr(mark, '#')); mark++)
        if (mark == line || mark[-1] == ' ' || mark[-1] == '\t')
            *mark = '\0';
    while (line && *(line = settings_trim(line))) {
        char *key = strsep(&line, "=");
        emi_setting_value *value = emi_settings_find(staged, key = settings_trim(key));
        if (!line)
            return emi_fail(EM_ERR_FORMAT, "expected KEY=VALUE, not '%.*s'",
                            EMI_SETTINGS_QUOTED_BYTES, key);
        if (!value)
            return emi_settings_refuse_key(staged, key);
        value->text = settings_trim(strsep(&line, value->row->type == EM_SETTING_TEXT ? "" : ","));
        EMI_TRY(settings_read_value(value->row, value->text, &value->number));
    }
    return EM_OK;
}

em_status emi_settings_read_lines(emi_settings *staged, char *text, const char *path)
{
    bool numbered = path || strpbrk(text, "\r\n");
    for (size_t number = 1; *text; number++) {
        char *line = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
        char *end = line + strcspn(line, "\r\n");
        text = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        em_status status = settings_read_line(staged, line);
        if (status != EM_OK && numbered)
            emi_set_error("%s%s%zu: %s", path ? path : "line", path ? ":" : " ", number,
                          em_last_error());
        if (status != EM_OK)
            return status;
    }
    return EM_OK;
}

/* Gives each staged text a copy of its own, and then swaps it for the old one. */
em_status emi_settings_commit(emi_settings *settings, emi_settings *staged,
                              const em_allocator *allocator)
{
    bool copied = true;
    for (size_t i = 0; i < staged->count; i++)
        if (staged->values[i].text)
            copied &= (staged->values[i].text = emi_strdup(allocator, staged->values[i].text)) != 0;
    for (size_t i = 0; i < staged->count; i++) {
        char *spare = staged->values[i].text;
        if (copied && spare) {
            spare = settings->values[i].text;
            settings->values[i] = staged->values[i];
        }
        emi_free(allocator, spare);
    }
    return copied ? EM_OK : emi_fail_memory();
}
