#include "json.h"

#include <jansson.h>
#include <string.h>

static void begin_value(encoder *json, const char *key)
{
    if (json->after_value)
        append(&json->text, ",", 1);
    json->after_value = true;
    if (key) {
        append(&json->text, "\"", 1);
        append(&json->text, key, strlen(key));
        append(&json->text, "\":", 2);
    }
}

static void encode_word(encoder *json, const char *key, const char *word)
{
    begin_value(json, key);
    append(&json->text, word, strlen(word));
}

static int append_piece(const char *bytes, size_t count, void *text)
{
    append(text, bytes, count);
    return 0;
}

static void encode_scalar(encoder *json, const char *key, json_t *value)
{
    begin_value(json, key);
    if (json_dump_callback(allocated(value), append_piece, &json->text,
                           JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) != 0)
        fail("out of memory");
    json_decref(value);
}

void encode_open(encoder *json, const char *key, char bracket)
{
    begin_value(json, key);
    append(&json->text, &bracket, 1);
    json->after_value = false;
}

void encode_close(encoder *json, char bracket)
{
    append(&json->text, &bracket, 1);
    json->after_value = true;
}

void encode_count(encoder *json, const char *key, uint64_t count)
{
    char digits[DECIMAL_DIGITS], *end = digits + sizeof digits, *start = decimal(end, count);
    begin_value(json, key);
    append(&json->text, start, (size_t)(end - start));
}

void encode_real(encoder *json, const char *key, double real)
{
    encode_scalar(json, key, json_real(real));
}

void encode_text(encoder *json, const char *key, const char *text)
{
    if (text)
        encode_scalar(json, key, json_string_nocheck(escaped(text)));
    else
        encode_null(json, key);
}

void encode_flag(encoder *json, const char *key, bool flag)
{
    encode_word(json, key, flag ? "true" : "false");
}

void encode_null(encoder *json, const char *key)
{
    encode_word(json, key, "null");
}

void encode_line(encoder *json, bool comma)
{
    if (comma && json->after_value)
        append(&json->text, ",", 1);
    append(&json->text, "\n", 1);
    json->after_value = false;
}

void encode_flush(encoder *json, FILE *out)
{
    if (json->text.count)
        fwrite_unlocked(json->text.items, 1, json->text.count, out);
    json->text.count = 0;
}
