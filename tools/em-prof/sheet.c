#include "sheet.h"

#include "symbol.h"

#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum {
    MAX_COLUMNS = 20,
    BAR_WIDTH = 10,
    SHARE_WIDTH = 6,
    WIDEST_PADDING = 64, /* a longer name pushes its own row along, not every row */
    NOTE_WIDTH = 96,
    HELD_ROWS = 2048 /* a longer table is written in parts, whose columns may widen */
};

/* A cell as text, waiting for its column's width to be known. */
typedef struct held_cell {
    size_t start;
    uint32_t bytes, width;
    uint8_t tone;
    uint8_t kind;
} held_cell;

typedef struct layout {
    size_t width; /* 0 if the column is left out */
    bool right;
} layout;

struct sheet {
    FILE *out;
    bool json, colour, unicode;
    bool started; /* text has been written, so the next paragraph needs a blank line */
    encoder encoded;

    /* The open table. In text, a run of facts is a table too. */
    bool open;
    const column *columns;
    size_t column_count;
    const char *heading;
    size_t rows; /* in text, those that are held */
    bool continued;
    layout layouts[MAX_COLUMNS];
    VECTOR(held_cell) cells;
    VECTOR(char) text;
    VECTOR(char) laid_out; /* rows that are not yet written */
};

static const column fact_columns[] = {{NULL, ""}, {NULL, ""}};

/* JSON */

static void encode_cell(encoder *json, const char *key, cell value)
{
    switch (value.kind) {
    case CELL_TEXT:
    case CELL_NAME:
        encode_text(json, key, value.text);
        break;
    case CELL_COUNT:
    case CELL_NUMBER:
    case CELL_TIME:
        encode_count(json, key, value.count);
        break;
    case CELL_SHARE:
    case CELL_BAR:
    case CELL_CHANGE:
        encode_real(json, key, value.share);
        break;
    case CELL_FLAG:
        encode_flag(json, key, value.count);
        break;
    default:
        encode_null(json, key);
    }
}

/* Text */

static size_t width_of(const char *text)
{
    size_t width = 0;
    mbstate_t state = {0};
    while (*text) {
        /* ASCII and the blocks of a bar are nearly everything, and mbrtowc() is slow. */
        bool block = text[0] == '\xe2' && text[1] == '\x96';
        if ((unsigned char)*text < 0x80 || block) {
            text += block ? 3 : 1;
            width++;
            continue;
        }
        wchar_t character = 0;
        size_t length = mbrtowc(&character, text, 4, &state);
        bool decoded = length >= 1 && length <= 4;
        int columns = decoded ? wcwidth(character) : 1;
        width += columns < 0 ? 1 : (size_t)columns;
        text += decoded ? length : 1;
    }
    return width;
}

static const char *bar_text(const sheet *page, double share)
{
    static const char eighths[][4] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    const char *number = share_text(share);
    size_t length = strlen(number), padding = emi_sub_sat(SHARE_WIDTH, length);
    char *text = temporary(padding + length + 2 + BAR_WIDTH * sizeof *eighths);
    char *end = mempcpy((char *)memset(text, ' ', padding) + padding, number, length);
    *end++ = ' ';
    long left = lround(share * (BAR_WIDTH * 8));
    for (int i = 0; i < BAR_WIDTH && left > 0; i++, left -= 8) {
        if (page->unicode)
            end = mempcpy(end, eighths[left > 8 ? 8 : left], sizeof *eighths - 1);
        else
            *end++ = left >= 4 ? '#' : '.';
    }
    *end = '\0';
    return text;
}

/* It is not yet escaped. */
static const char *cell_text(const sheet *page, cell value)
{
    switch (value.kind) {
    case CELL_TEXT:
    case CELL_REMARK:
        return value.text ? value.text : "";
    case CELL_NAME:
        return short_name(value.text);
    case CELL_COUNT:
        return count_text(value.count);
    case CELL_NUMBER:
        return number_text(value.count);
    case CELL_TIME:
        return time_text(value.count);
    case CELL_SHARE:
        return share_text(value.share);
    case CELL_BAR:
        return bar_text(page, value.share);
    case CELL_CHANGE:
        return formatted("%+.1f", 100 * value.share);
    default:
        return "";
    }
}

static void hold(sheet *page, cell value)
{
    if (value.kind == CELL_NONE) {
        PUSH(page->cells, (held_cell){.start = page->text.count});
        return;
    }
    const char *text = cell_text(page, value);
    size_t bytes = 0;
    while (text[bytes] >= ' ' && text[bytes] <= '~')
        bytes++;
    size_t width = bytes;
    if (text[bytes]) {
        text = value.kind == CELL_BAR ? text : escaped(text);
        width += width_of(text + bytes);
        bytes += strlen(text + bytes);
    }
    tone how = value.kind == CELL_BAR ? TONE_BAR : value.tone;
    PUSH(page->cells, (held_cell){page->text.count, (uint32_t)bytes, (uint32_t)width, (uint8_t)how,
                                  (uint8_t)value.kind});
    RESERVE(page->text, page->text.count + bytes + 1);
    memcpy(page->text.items + page->text.count, text, bytes + 1);
    page->text.count += bytes + 1;
}

static void write_toned(const sheet *page, tone how, const char *text)
{
    static const char *const codes[] = {"", "1", "2", "32", "33", "31", "36"};
    if (page->colour && how != TONE_PLAIN)
        fprintf(page->out, "\033[%sm%s\033[0m", codes[how], text);
    else
        fputs_unlocked(text, page->out);
}

static void begin_paragraph(sheet *page)
{
    progress(NULL, 0);
    if (page->started)
        fputc('\n', page->out);
    page->started = true;
}

static layout lay_out(const sheet *page, size_t index)
{
    layout result = page->continued ? page->layouts[index] : (layout){0};
    for (size_t row = 1; row <= page->rows; row++) {
        const held_cell *held = &page->cells.items[row * page->column_count + index];
        if (held->kind == CELL_REMARK)
            continue;
        size_t width = held->width < WIDEST_PADDING ? held->width : WIDEST_PADDING;
        result.width = width > result.width ? width : result.width;
        result.right |= held->kind != CELL_NONE && held->kind != CELL_TEXT &&
                        held->kind != CELL_NAME && held->kind != CELL_BAR &&
                        page->columns != fact_columns;
    }
    size_t title = page->cells.items[index].width;
    if (result.width && title > result.width)
        result.width = title;
    return result;
}

static void write_laid_out(sheet *page)
{
    fwrite_unlocked(page->laid_out.items, 1, page->laid_out.count, page->out);
    page->laid_out.count = 0;
}

static void write_text_row(sheet *page, const held_cell *row)
{
    size_t owed = 0; /* spaces are written only once something follows them */
    for (size_t i = 0; i < page->column_count; i++) {
        layout place = page->layouts[i];
        if (!place.width)
            continue;
        size_t padding = emi_sub_sat(place.width, row[i].width);
        owed += place.right ? padding : 0;
        if (row[i].width) {
            const char *text = page->text.items + row[i].start;
            RESERVE(page->laid_out, page->laid_out.count + owed + row[i].bytes);
            char *end = page->laid_out.items + page->laid_out.count;
            memcpy((char *)memset(end, ' ', owed) + owed, text, row[i].bytes);
            page->laid_out.count += owed + (page->colour ? 0 : row[i].bytes);
            if (page->colour) {
                write_laid_out(page);
                write_toned(page, row[i].tone, text);
            }
            owed = 0;
        }
        owed += 2 + (place.right ? 0 : padding);
    }
    PUSH(page->laid_out, '\n');
}

/* Writes the rows that are held, under their titles unless those above still fit. */
static void write_text_table(sheet *page)
{
    bool moved = !page->continued;
    for (size_t i = 0; i < page->column_count; i++) {
        layout wider = lay_out(page, i);
        moved |= wider.width != page->layouts[i].width;
        page->layouts[i] = wider;
    }
    if (!page->continued) {
        begin_paragraph(page);
        if (page->heading) {
            write_toned(page, TONE_BOLD, escaped(page->heading));
            fputc('\n', page->out);
        }
    }
    for (size_t row = page->columns == fact_columns || !moved; row <= page->rows; row++)
        write_text_row(page, &page->cells.items[row * page->column_count]);
    write_laid_out(page);
    page->text.count = page->cells.items[page->column_count].start;
    page->cells.count = page->column_count;
    page->rows = 0;
    page->continued = true;
}

/* Both */

static void end_table(sheet *page)
{
    if (page->open && page->json) {
        if (page->rows)
            encode_line(&page->encoded, false);
        encode_close(&page->encoded, ']');
    } else if (page->rows) {
        write_text_table(page);
    }
    page->open = page->continued = false;
    page->columns = NULL;
    page->rows = page->cells.count = page->text.count = 0;
}

sheet *sheet_open(FILE *out, bool json)
{
    const char *plain = getenv("NO_COLOR"), *terminal = getenv("TERM");
    sheet *page = allocated(calloc(1, sizeof *page));
    page->out = out;
    page->json = json;
    page->colour =
        isatty(fileno(out)) && !(plain && *plain) && !(terminal && strcmp(terminal, "dumb") == 0);
    page->unicode = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    /* Names are UTF-8 whatever the user's locale is, and are measured as such. */
    setlocale(LC_CTYPE, "C.UTF-8");
    if (json)
        encode_open(&page->encoded, NULL, '{');
    return page;
}

void sheet_close(sheet *page)
{
    end_table(page);
    if (page->json) {
        progress(NULL, 0);
        encode_flush(&page->encoded, page->out);
        fputs("\n}\n", page->out);
    }
    free(page->encoded.text.items);
    free(page->cells.items);
    free(page->text.items);
    free(page->laid_out.items);
    free(page);
}

void sheet_fact(sheet *page, const char *key, const char *label, cell value)
{
    if (page->json && key) {
        end_table(page);
        encode_line(&page->encoded, true);
        encode_cell(&page->encoded, key, value);
    } else if (!page->json && label && value.kind != CELL_NONE) {
        if (page->columns != fact_columns)
            sheet_table(page, NULL, NULL, fact_columns, LENGTH(fact_columns));
        SHEET_ROW(page, TONED(label, TONE_DIM), value);
    }
}

void sheet_table(sheet *page, const char *key, const char *heading, const column *columns,
                 size_t count)
{
    end_table(page);
    page->open = true;
    page->columns = columns;
    page->column_count = count;
    page->heading = heading;
    if (page->json) {
        encode_line(&page->encoded, true);
        encode_open(&page->encoded, key, '[');
        return;
    }
    for (size_t i = 0; i < count; i++)
        hold(page, TONED(columns[i].title, TONE_DIM));
}

bool sheet_is_json(const sheet *page)
{
    return page->json;
}

encoder *sheet_json_row(sheet *page)
{
    if (!page->rows)
        progress(NULL, 0);
    encode_flush(&page->encoded, page->out);
    encode_line(&page->encoded, true);
    page->rows++;
    return &page->encoded;
}

void sheet_row(sheet *page, const cell *cells, size_t count)
{
    encoder *json = page->json ? sheet_json_row(page) : NULL;
    if (json)
        encode_open(json, NULL, '{');
    for (size_t i = 0; i < page->column_count; i++) {
        cell value = i < count ? cells[i] : NONE;
        if (!json)
            hold(page, page->columns[i].title ? value : NONE);
        else if (page->columns[i].key)
            encode_cell(json, page->columns[i].key, value);
    }
    if (json)
        encode_close(json, '}');
    else if (++page->rows == HELD_ROWS)
        write_text_table(page);
}

void sheet_remark(sheet *page, size_t column, const char *text)
{
    cell cells[MAX_COLUMNS] = {0};
    cells[column] = (cell){.kind = CELL_REMARK, .tone = TONE_DIM, .text = text};
    if (!page->json)
        sheet_row(page, cells, column + 1);
}

static void write_wrapped(const sheet *page, tone how, const char *raw, int indent)
{
    char *copy = allocated(strdup(escaped(raw))), *line = copy, *space = NULL;
    for (char *at = copy; *at; at++) {
        space = *at == ' ' ? at : space;
        if (at - line >= NOTE_WIDTH - indent && space && space > line) {
            *space = '\0';
            write_toned(page, how, line);
            fprintf(page->out, "\n%*s", indent, "");
            line = space + 1;
        }
    }
    write_toned(page, how, line);
    fputc('\n', page->out);
    free(copy);
}

void sheet_note(sheet *page, tone how, const char *text)
{
    if (page->json)
        return;
    char *copy = allocated(strdup(text)); /* it may be temporary */
    end_table(page);
    begin_paragraph(page);
    write_wrapped(page, how, copy, 0);
    free(copy);
}

void sheet_item(sheet *page, size_t number, const char *text, const char *more)
{
    end_table(page);
    begin_paragraph(page);
    int indent = fprintf(page->out, "%zu. ", number);
    write_wrapped(page, TONE_BOLD, text, indent);
    fprintf(page->out, "%*s", indent, "");
    write_wrapped(page, TONE_PLAIN, more, indent);
}
