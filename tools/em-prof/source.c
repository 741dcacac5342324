#include "source.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct source_file {
    char *text;
    VECTOR(const char *) lines;
} source_file;

static bool disabled;
static names paths;
static VECTOR(source_file) files; /* by the number of the path; kept until the program ends */

void sources_disable(void)
{
    disabled = true;
}

source_place place_of_site(const char *site_name, const char *method_file)
{
    const char *at = site_name ? strstr(site_name, " at ") : NULL;
    const char *colon = at ? strrchr(at, ':') : NULL;
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return (source_place){0};
    const char *file = at + strlen(" at ");
    bool bare = method_file && !memchr(file, '/', (size_t)(colon - file));
    int folder = bare ? (int)(basename(method_file) - method_file) : 0;
    return (source_place){
        formatted("%.*s%.*s", folder, bare ? method_file : "", (int)(colon - file), file),
        (uint32_t)emi_min(strtoull(colon + 1, NULL, 10), UINT32_MAX)};
}

const char *place_text(source_place place)
{
    return place.line ? JOINED(place.file ? basename(place.file) : "", ":", number_text(place.line))
                      : NULL;
}

/* The path comes from a profile, which may be a stranger's, and the text may go into a report that
 * is passed on. So what looks private is left alone: what is hidden, and outside the current
 * folder, what not everyone may read. */
static bool may_quote(const char *path, const struct stat *facts)
{
    char real[PATH_MAX], here[PATH_MAX];
    if (!realpath(path, real) || !getcwd(here, sizeof here))
        return false;
    size_t length = strlen(here);
    bool inside = strncmp(real, here, length) == 0 && real[length] == '/';
    return !strstr(inside ? real + length : real, "/.") && (inside || facts->st_mode & S_IROTH);
}

static char *read_text(const char *path)
{
    enum { LARGEST = 64 << 20 };
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size > LARGEST ||
        !may_quote(path, &facts))
        return NULL;
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *text = allocated(malloc((size_t)facts.st_size + 1));
    text[fread(text, 1, (size_t)facts.st_size, file)] = '\0';
    fclose(file);
    return text;
}

static source_file file_at(const char *path)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of `paths` and `files` */
    pthread_mutex_lock(&lock);
    size_t number = names_number(&paths, path);
    if (number == files.count) {
        source_file file = {.text = read_text(path)};
        for (char *rest = file.text; rest;)
            PUSH(file.lines, strsep(&rest, "\n"));
        PUSH(files, file);
    }
    source_file found = files.items[number];
    pthread_mutex_unlock(&lock);
    return found;
}

bool source_is_at_hand(const char *file)
{
    return file && !disabled && file_at(file).text;
}

const char *source_line(source_place place)
{
    enum { LONGEST = 90 };
    if (!place.file || !place.line || disabled)
        return NULL;
    source_file file = file_at(place.file);
    if (place.line > file.lines.count)
        return NULL;
    const char *line = file.lines.items[place.line - 1];
    line += strspn(line, " \t");
    size_t whole = strlen(line);
    while (whole && isspace((unsigned char)line[whole - 1]))
        whole--;
    size_t length = emi_min(whole, LONGEST);
    while (length && (line[length] & 0xc0) == 0x80)
        length--;
    char *text = (char *)formatted("%.*s%s", (int)length, line, length < whole ? "..." : "");
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return *text ? text : NULL;
}

const char *quotation_text(source_place place)
{
    const char *text = source_line(place);
    return text ? JOINED(" (", text, ")") : "";
}
