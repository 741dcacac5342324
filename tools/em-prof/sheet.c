#include "sheet.h"

#include "records.h"
#include "symbol.h"

#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum {
    MAX_COLUMNS = 20,
    BAR_WIDTH = 10,
    BAR_START = sizeof "100.0%", /* after its share and a space */
    WIDEST_PADDING = 64,         /* a longer name pushes its own row along, not every row */
    NOTE_WIDTH = 96,
    HELD_ROWS = 2048, /* a longer table is written in parts, whose columns may widen */
    PART_ITEMS = 512,
    COPY_STEP = 16
};

/* A cell as text, waiting for its column's width to be known. */
typedef struct held_cell {
    size_t start;
    uint32_t bytes, width;
    uint8_t tone;
    uint8_t kind;
    bool right;
} held_cell;

typedef struct layout {
    size_t width; /* 0 if the column is left out */
    bool right;
} layout;

struct sheet {
    FILE *out; /* NULL for a part of a long table */
    bool json, colour, unicode;
    bool started;   /* text has been written, so the next paragraph needs a blank line */
    unsigned marks; /* a bit for each precision whose mark needs explaining */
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
        wchar_t character = 0;
        size_t length = mbrtowc(&character, text, 4, &state);
        bool decoded = length >= 1 && length <= 4;
        int columns = decoded ? wcwidth(character) : 1;
        width += columns < 0 ? 1 : (size_t)columns;
        text += decoded ? length : 1;
    }
    return width;
}

/* Whether it is all printable ASCII, as nearly everything is. */
static bool is_plain(const char *text, size_t bytes)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t odd = 0, word;
    if (bytes < sizeof word) {
        for (size_t i = 0; i < bytes; i++)
            odd |= text[i] < ' ' || text[i] > '~';
        return !odd;
    }
    for (size_t at = 0; at < bytes; at += sizeof word) {
        memcpy(&word, text + emi_min(at, bytes - sizeof word), sizeof word);
        odd |= word | (word + ones) | (word - ' ' * ones);
    }
    return !(odd & 0x80 * ones);
}

static const char *bar_text(const sheet *page, double share)
{
    static const char eighths[][4] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    const char *number = share_text(share < 1 ? share : 1);
    size_t length = strlen(number);
    char *text = temporary(BAR_START + BAR_WIDTH * sizeof *eighths), *end = text + BAR_START;
    memset(text, ' ', BAR_START);
    memcpy(end - 1 - length, number, length);
    int left = (int)((share < 1 ? share : 1) * (BAR_WIDTH * 8) + 0.5);
    for (int i = 0; i < BAR_WIDTH && left > 0; i++, left -= 8) {
        if (page->unicode)
            end = mempcpy(end, eighths[left > 8 ? 8 : left], sizeof *eighths - 1);
        else
            *end++ = left >= 4 ? '#' : '.';
    }
    *end = '\0';
    return text;
}

static const char *mark_text(const sheet *page, precision how)
{
    static const char *const marks[][2] = {{"", ""}, {"~", "≈"}, {">=", "≥"}};
    return marks[how][page->unicode];
}

/* It is not yet escaped. */
static const char *cell_text(const sheet *page, const cell *value)
{
    switch (value->kind) {
    case CELL_TEXT:
    case CELL_REMARK:
        return value->text ? value->text : "";
    case CELL_NAME:
        return short_name(value->text);
    case CELL_COUNT:
        return value->precision == COUNTS_EXACT
                   ? count_text(value->count)
                   : JOINED(mark_text(page, value->precision), count_text(value->count));
    case CELL_NUMBER:
        return number_text(value->count);
    case CELL_TIME:
        return time_text(value->count);
    case CELL_SHARE:
        return share_text(value->share);
    case CELL_BAR:
        return bar_text(page, value->share);
    case CELL_CHANGE:
        return formatted("%+.1f", 100 * value->share);
    default:
        return "";
    }
}

/* Quicker than memcpy() for a cell. Both sides have COPY_STEP bytes to spare. */
static char *copy_in_steps(char *to, const char *from, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += COPY_STEP)
        memcpy(to + done, from + done, COPY_STEP);
    return to + bytes;
}

static void hold(sheet *page, const cell *value)
{
    RESERVE(page->cells, page->cells.count + 1);
    held_cell *held = &page->cells.items[page->cells.count++];
    cell_kind kind = value->kind;
    *held = (held_cell){.start = page->text.count};
    if (kind == CELL_NONE || value->blank)
        return;
    const char *text = cell_text(page, value);
    size_t bytes = strlen(text), width = bytes;
    bool is_text = kind == CELL_TEXT || kind == CELL_NAME || kind == CELL_REMARK;
    if (kind == CELL_BAR && page->unicode) {
        width = BAR_START + (bytes - BAR_START) / strlen("█");
    } else if (value->precision != COUNTS_EXACT) {
        width = width_of(text);
        page->marks |= 1U << value->precision;
    } else if (is_text && !is_plain(text, bytes)) {
        text = escaped(text);
        width = width_of(text);
        bytes = strlen(text);
    }
    held->bytes = (uint32_t)bytes;
    held->width = (uint32_t)width;
    held->tone = (uint8_t)(kind == CELL_BAR ? TONE_BAR : value->tone);
    held->kind = (uint8_t)kind;
    held->right = !is_text && kind != CELL_BAR && page->columns != fact_columns;
    RESERVE(page->text, page->text.count + bytes + COPY_STEP);
    memcpy(page->text.items + page->text.count, text, bytes);
    page->text.count += bytes;
}

static const char *const tone_codes[] = {"", "1", "2", "32", "33", "31", "36"};

static void write_toned(const sheet *page, tone how, const char *text)
{
    if (page->colour && how != TONE_PLAIN)
        fprintf(page->out, "\033[%sm%s\033[0m", tone_codes[how], text);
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

/* Widens the columns to fit the rows that are held. */
static void fit_columns(sheet *page)
{
    const held_cell *held = page->cells.items + page->column_count;
    for (size_t row = 0; row < page->rows; row++) {
        for (layout *place = page->layouts; place < page->layouts + page->column_count;
             place++, held++) {
            if (held->kind != CELL_REMARK)
                place->width = emi_max(place->width, emi_min(held->width, WIDEST_PADDING));
            place->right |= held->right;
        }
    }
    for (size_t i = 0; i < page->column_count; i++)
        if (page->layouts[i].width)
            page->layouts[i].width = emi_max(page->layouts[i].width, page->cells.items[i].width);
}

/* Lays out rows from `first` up to `end`, of which the titles are row 0. */
static void lay_out(sheet *page, size_t first, size_t end)
{
    enum { GAP = 2, TONE_BYTES = sizeof "\033[00m\033[0m" };
    size_t row_bytes = 1 + COPY_STEP;
    for (size_t i = 0; i < page->column_count; i++)
        row_bytes += page->layouts[i].width + GAP + TONE_BYTES;
    RESERVE(page->laid_out, (end - first) * row_bytes + page->text.count + COPY_STEP);
    char *at = page->laid_out.items;
    const held_cell *held = page->cells.items + first * page->column_count;
    for (size_t row = first; row < end; row++) {
        size_t owed = 0; /* spaces are written only once something follows them */
        for (size_t i = 0; i < page->column_count; i++, held++) {
            layout place = page->layouts[i];
            if (!place.width)
                continue;
            size_t padding = emi_sub_sat(place.width, held->width);
            owed += place.right ? padding : 0;
            if (held->width) {
                for (size_t done = 0; done < owed; done += COPY_STEP)
                    memset(at + done, ' ', COPY_STEP);
                at += owed;
                owed = 0;
                const char *text = page->text.items + held->start;
                if (page->colour && held->tone != TONE_PLAIN)
                    at += sprintf(at, "\033[%sm%.*s\033[0m", tone_codes[held->tone],
                                  (int)held->bytes, text);
                else
                    at = copy_in_steps(at, text, held->bytes);
            }
            owed += GAP + (place.right ? 0 : padding);
        }
        *at++ = '\n';
    }
    page->laid_out.count = (size_t)(at - page->laid_out.items);
}

static void write_laid_out(const sheet *page, const sheet *part)
{
    fwrite_unlocked(part->laid_out.items, 1, part->laid_out.count, page->out);
}

static void drop_rows(sheet *page)
{
    const held_cell *last_title = &page->cells.items[page->column_count - 1];
    page->text.count = last_title->start + last_title->bytes;
    page->cells.count = page->column_count;
    page->rows = 0;
}

/* Starts the table's next part, with its titles unless those above, laid out as `before`, fit. */
static void write_titles(sheet *page, const layout *before)
{
    bool moved = !page->continued;
    for (size_t i = 0; i < page->column_count; i++)
        moved |= page->layouts[i].width != before[i].width;
    if (!page->continued) {
        begin_paragraph(page);
        if (page->heading) {
            write_toned(page, TONE_BOLD, escaped(page->heading));
            fputc('\n', page->out);
        }
    }
    page->continued = true;
    if (moved && page->columns != fact_columns) {
        lay_out(page, 0, 1);
        write_laid_out(page, page);
    }
}

static void write_text_table(sheet *page)
{
    layout before[MAX_COLUMNS];
    memcpy(before, page->layouts, sizeof before);
    fit_columns(page);
    write_titles(page, before);
    lay_out(page, 1, page->rows + 1);
    write_laid_out(page, page);
    drop_rows(page);
}

static void hold_titles(sheet *page)
{
    for (size_t i = 0; i < page->column_count; i++)
        hold(page, &TONED(page->columns[i].title, TONE_DIM));
}

static void free_text(sheet *page)
{
    free(page->cells.items);
    free(page->text.items);
    free(page->laid_out.items);
}

/* A long table's parts are made on all cores, each in a sheet of its own. A part is laid out for
 * the widths that its thread last saw, and again in the rare case that another has widened them. */

typedef struct long_table {
    sheet *page;
    size_t count;
    row_maker *make;
    const void *context;
} long_table;

static void prepare_part(const void *context, size_t number, void *item)
{
    const long_table *table = context;
    sheet *part = item;
    if (!part->columns) {
        *part = (sheet){.colour = table->page->colour,
                        .unicode = table->page->unicode,
                        .columns = table->page->columns,
                        .column_count = table->page->column_count};
        hold_titles(part);
    }
    drop_rows(part);
    for (size_t i = number * PART_ITEMS; i < emi_min((number + 1) * PART_ITEMS, table->count); i++)
        table->make(part, table->context, i);
    fit_columns(part);
    lay_out(part, 1, part->rows + 1);
}

static void write_part(void *context, size_t number, void *item)
{
    (void)number;
    sheet *page = ((long_table *)context)->page, *part = item;
    layout before[MAX_COLUMNS];
    memcpy(before, page->layouts, sizeof before);
    bool fits = true;
    for (size_t i = 0; i < page->column_count; i++) {
        layout own = part->layouts[i];
        layout both = {emi_max(own.width, before[i].width), own.right || before[i].right};
        fits &= both.width == own.width && both.right == own.right;
        page->layouts[i] = part->layouts[i] = both;
    }
    page->marks |= part->marks;
    if (!part->rows)
        return;
    if (!fits)
        lay_out(part, 1, part->rows + 1);
    write_titles(page, before);
    write_laid_out(page, part);
}

static void free_part(void *item)
{
    free_text(item);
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
    memset(page->layouts, 0, sizeof page->layouts);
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

static void explain_marks(sheet *page)
{
    bool about = page->marks & 1U << COUNTS_ESTIMATED,
         at_least = page->marks & 1U << COUNTS_PARTIAL;
    if (about || at_least)
        sheet_note(page, TONE_DIM,
                   JOINED(about ? JOINED(mark_text(page, COUNTS_ESTIMATED),
                                         " is an estimate from samples.")
                                : "",
                          about && at_least ? " " : "",
                          at_least ? JOINED(mark_text(page, COUNTS_PARTIAL),
                                            " is a count that stopped when its code was optimised.")
                                   : ""));
}

void sheet_close(sheet *page)
{
    explain_marks(page);
    end_table(page);
    if (page->json) {
        progress(NULL, 0);
        encode_flush(&page->encoded, page->out);
        fputs("\n}\n", page->out);
    }
    free(page->encoded.text.items);
    free_text(page);
    free(page);
}

void sheet_fact(sheet *page, const char *key, const char *label, cell value)
{
    if (page->json && key) {
        end_table(page);
        encode_line(&page->encoded, true);
        encode_cell(&page->encoded, key, value);
    } else if (!page->json && label && value.kind != CELL_NONE && !value.blank) {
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
    } else {
        hold_titles(page);
    }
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
        static const cell none;
        const cell *value = i < count ? &cells[i] : &none;
        if (!json)
            hold(page, page->columns[i].title ? value : &none);
        else if (page->columns[i].key)
            encode_cell(json, page->columns[i].key, *value);
    }
    if (json)
        encode_close(json, '}');
    else if (++page->rows == HELD_ROWS && page->out)
        write_text_table(page);
}

void sheet_rows(sheet *page, size_t count, row_maker *make, const void *context)
{
    if (page->json || count <= PART_ITEMS) {
        for (size_t i = 0; i < count; i++)
            make(page, context, i);
        return;
    }
    pipeline_run(&(pipeline){.count = (count + PART_ITEMS - 1) / PART_ITEMS,
                             .item_size = sizeof(sheet),
                             .context = &(long_table){page, count, make, context},
                             .prepare = prepare_part,
                             .consume = write_part,
                             .finish = free_part});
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
    char *line = kept(escaped(raw)), *space = NULL;
    for (char *at = line; *at; at++) {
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
}

void sheet_note(sheet *page, tone how, const char *text)
{
    if (page->json)
        return;
    text = kept(text); /* it may be temporary */
    end_table(page);
    begin_paragraph(page);
    write_wrapped(page, how, text, 0);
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

void note_rest(sheet *page, size_t shown, size_t all, const char *things)
{
    if (!all)
        sheet_note(page, TONE_PLAIN, formatted("No %s.", things));
    else if (shown < all)
        sheet_note(page, TONE_DIM,
                   formatted("%s of %s %s; --top 0 shows all.", count_text(shown), count_text(all),
                             things));
}
