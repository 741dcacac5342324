/* A command's answer, described once and written either as aligned text or as one JSON object. */
#ifndef PROF_SHEET_H
#define PROF_SHEET_H

#include "json.h"

typedef enum cell_kind {
    CELL_NONE, /* blank; null in JSON */
    CELL_TEXT,
    CELL_NAME, /* a symbol: demangled and shortened in text */
    CELL_COUNT,
    CELL_NUMBER, /* a key, a line or a tier: no separators */
    CELL_TIME,   /* nanoseconds */
    CELL_SHARE,  /* a fraction; a percentage in text */
    CELL_BAR,    /* the same, with a bar */
    CELL_CHANGE, /* a signed fraction; percentage points in text */
    CELL_FLAG,   /* only for JSON */
    CELL_REMARK  /* see sheet_remark() */
} cell_kind;

typedef enum tone {
    TONE_PLAIN,
    TONE_BOLD,
    TONE_DIM,
    TONE_GOOD,
    TONE_WARY,
    TONE_BAD,
    TONE_BAR
} tone;

typedef struct cell {
    cell_kind kind;
    tone tone;
    precision precision; /* text marks a count that is not exact */
    bool blank;          /* in text */
    union {
        const char *text; /* raw: the sheet escapes it */
        uint64_t count;
        double share;
    };
} cell;

#define NONE ((cell){.kind = CELL_NONE})
#define TONED(value, how) ((cell){.kind = CELL_TEXT, .tone = (how), .text = (value)})
#define TEXT(value) TONED(value, TONE_PLAIN)
#define NAME(value) ((cell){.kind = CELL_NAME, .text = (value)})
#define COUNT(value) ((cell){.kind = CELL_COUNT, .count = (value)})
#define NUMBER(value) ((cell){.kind = CELL_NUMBER, .count = (value)})
#define TIME(value) ((cell){.kind = CELL_TIME, .count = (value)})
#define SHARE(value) ((cell){.kind = CELL_SHARE, .share = (value)})
#define BAR(value) ((cell){.kind = CELL_BAR, .share = (value)})
#define CHANGE(value) ((cell){.kind = CELL_CHANGE, .share = (value)})
#define FLAG(value) ((cell){.kind = CELL_FLAG, .count = (value)})

static inline cell counted(precision how, uint64_t count)
{
    return (cell){.kind = CELL_COUNT, .precision = count ? how : COUNTS_EXACT, .count = count};
}

/* The same number, but a zero is blank in text. */
static inline cell if_any(cell number)
{
    number.blank = !number.count;
    return number;
}

typedef struct column {
    const char *key;   /* NULL: not in JSON */
    const char *title; /* NULL: not in text */
} column;

typedef struct sheet sheet;

sheet *sheet_open(FILE *out, bool json);
void sheet_close(sheet *page);

/* One labelled value. Either name may be NULL, as in a column. */
void sheet_fact(sheet *page, const char *key, const char *label, cell value);

/* Starts a table, which ends at the next call that is not a row. `columns` must last until then.
 * Text leaves out a column whose cells are all blank, and a table that has no rows. */
void sheet_table(sheet *page, const char *key, const char *heading, const column *columns,
                 size_t count);
void sheet_row(sheet *page, const cell *cells, size_t count);

/* All of a table's rows: those that `make` adds for each of `count` items. For text it may run on
 * any thread, and with another sheet. */
typedef void row_maker(sheet *page, const void *context, size_t item);
void sheet_rows(sheet *page, size_t count, row_maker *make, const void *context);

/* A line of text under the last row, which starts in `column` and runs across the later ones. */
void sheet_remark(sheet *page, size_t column, const char *text);

/* For a table whose JSON has a shape of its own: the caller encodes one value for each row. */
bool sheet_is_json(const sheet *page);
encoder *sheet_json_row(sheet *page);

#define SHEET_ROW(page, ...) \
    sheet_row(page, (const cell[]){__VA_ARGS__}, sizeof((cell[]){__VA_ARGS__}) / sizeof(cell))

/* A paragraph that only text has. */
void sheet_note(sheet *page, tone how, const char *text);

/* The same, numbered, with a second part below it. Not for JSON. */
void sheet_item(sheet *page, size_t number, const char *text, const char *more);

/* Says that a table has no rows, or that --top has left some out. */
void note_rest(sheet *page, size_t shown, size_t all, const char *things);

#endif
