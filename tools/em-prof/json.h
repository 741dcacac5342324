/* JSON, written as it is made. jansson encodes text and reals. A profile is mostly counts, and
 * these are printed directly: a tree of them is several times slower, and cannot hold 64 bits. */
#ifndef PROF_JSON_H
#define PROF_JSON_H

#include "support.h"

/* Valid when zeroed. The owner frees `text.items`. */
typedef struct encoder {
    text_buffer text; /* the owner may empty it at any time */
    bool after_value; /* so the next needs a comma */
} encoder;

/* Each adds a member to the open object, or with a NULL key, an item to the open array. A key must
 * need no escaping. */
void encode_open(encoder *json, const char *key, char bracket);
void encode_count(encoder *json, const char *key, uint64_t count);
void encode_real(encoder *json, const char *key, double real);
void encode_text(encoder *json, const char *key, const char *text); /* escaped; NULL is null */
void encode_flag(encoder *json, const char *key, bool flag);
void encode_null(encoder *json, const char *key);

void encode_close(encoder *json, char bracket);

/* Starts a line. `comma` says whether it continues the open object or array. */
void encode_line(encoder *json, bool comma);

/* Writes the text so far, and empties it. */
void encode_flush(encoder *json, FILE *out);

#endif
