/* Settings as people type and save them. */
#include "base/arith.h"
#include "em/settings/table.h"

#include <criterion/criterion.h>
#include <em/em.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static em_manager *manager;

static const em_setting own[] = {
    {"vm.inline", EM_SETTING_SWITCH, "on", 0, 0, "Inline."},
    {"vm.bias", EM_SETTING_REAL, "-0.5", -1, 1, "Lean."},
    {"vm.passes", EM_SETTING_TEXT, "a,b", 0, 0, "Run these."},
};

static void set_up(void)
{
    cr_assert_eq(em_manager_create(NULL, &manager), EM_OK);
    cr_assert_eq(em_settings_define(manager, own, sizeof own / sizeof *own), EM_OK);
}

static void tear_down(void)
{
    em_manager_destroy(manager);
}

TestSuite(settings, .init = set_up, .fini = tear_down);

static em_status load(const char *bytes, size_t count)
{
    char path[] = "/tmp/em-settings-XXXXXX";
    int file = mkstemp(path);
    cr_assert(file >= 0 && write(file, bytes, count) == (ssize_t)count && close(file) == 0);
    em_status status = em_settings_load(manager, path);
    unlink(path);
    return status;
}

Test(settings, values_are_read_by_type)
{
    static const struct {
        const char *text, *key;
        double number;
    } cases[] = {{"threshold.entry=5e3", "threshold.entry", 5000},
                 {"decay=1.5 s", "decay", 1.5e9},
                 {"DECAY = 2MIN", "decay", 12e10},
                 {"decay=0", "decay", 0},
                 {"scan.period=250us, stress=Yes,", "scan.period", 25e4},
                 {"", "stress", 1},
                 {"vm.inline=off,vm.inline='true'", "vm.inline", 1},
                 {"vm.bias=-1", "vm.bias", -1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        cr_assert_eq(em_settings_set(manager, cases[i].text), EM_OK, "%s", em_last_error());
        cr_assert_eq(em_settings_number(manager, cases[i].key), cases[i].number, "%zu", i);
    }
    cr_assert_str_eq(em_settings_text(manager, "vm.passes"), "a,b");
    cr_assert_eq(em_settings_set(manager, "decay=1s, vm.passes = x=1,y#2  # why"), EM_OK);
    cr_assert_str_eq(em_settings_text(manager, "vm.passes"), "x=1,y#2");
    cr_assert(isnan(em_settings_number(manager, "nothing")) && !em_settings_text(manager, ""));
}

Test(settings, a_mistake_is_named_and_changes_nothing)
{
    static const char *const cases[][2] = {
        {"treshold.entry=5", "unknown setting 'treshold.entry'; the nearest is 'threshold.entry'"},
        {"inline=0", "unknown setting 'inline'; the nearest is 'vm.inline'"},
        {"queue_limit=5", "unknown setting 'queue_limit'; the nearest is 'queue.limit'"},
        {"decay=1s\r\n\r\nworkers=many", "line 3: workers takes a whole number, not 'many'"},
        {"decay=1s,workers=1.5", "workers takes a whole number, not '1.5'"},
        {"workers=", "workers takes a whole number, not ''"},
        {"workers=257", "workers goes from 0 to 256, not to '257'"},
        {"threshold.entry=1,000", "expected KEY=VALUE, not '000'"},
        {"decay=5", "decay takes a time with a unit (ns, us, ms, s, min, h), not '5'"},
        {"vm.bias=nan", "vm.bias takes a number, not 'nan'"},
        {"stress=\x1b[2J", "stress takes on or off, not '\\x1b[2J'"},
        {"stress", "expected KEY=VALUE, not 'stress'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        cr_assert_neq(em_settings_set(manager, cases[i][0]), EM_OK, "%zu", i);
        cr_assert_str_eq(em_last_error(), cases[i][1]);
    }
    cr_assert_eq(em_settings_set(manager, "tier.filter=+nmae=f"), EM_ERR_FORMAT);
    cr_assert_eq(em_settings_set(manager, "tier.filter=-name=f,decay=1s"), EM_ERR_FORMAT);
    cr_assert_eq(em_settings_number(manager, "decay"), 30e9);
    em_manager *other;
    em_host host = {.size = sizeof host, .settings = "workers=2, wrokers=1"};
    cr_assert(em_manager_create(&host, &other) == EM_ERR_NOT_FOUND && !other);
    cr_assert(strstr(em_last_error(), "nearest is 'workers'"));
}

Test(settings, a_file_reads_the_same_however_it_was_saved)
{
    static const char *const files[] = {
        "tier.max=%d\nvm.passes=p q\n",
        "\xef\xbb\xbftier.max=%d\r\nvm.passes=p q\r\n",
        "# tuning\r\r\t Tier.Max\t=\xc2\xa0%d  # top\rvm.passes = \"p q\" ",
    };
    for (int i = 0; i < 3; i++) {
        char text[100];
        cr_assert_eq(em_settings_set(manager, "vm.passes="), EM_OK);
        cr_assert_eq(load(text, (size_t)snprintf(text, sizeof text, files[i], i)), EM_OK);
        cr_assert_eq(em_settings_number(manager, "tier.max"), i);
        cr_assert_str_eq(em_settings_text(manager, "vm.passes"), "p q");
    }
}

Test(settings, a_bad_file_is_refused_with_its_cause)
{
    static char huge[(1 << 20) + 1];
    cr_assert_eq(load("\n\nworkers=x", 11), EM_ERR_FORMAT);
    cr_assert(strstr(em_last_error(), "/tmp/em-settings-") && strstr(em_last_error(), ":3: "));
    cr_assert(load("\xff\xfew\0o\0", 6) == EM_ERR_FORMAT && strstr(em_last_error(), "UTF-16"));
    memset(huge, '\n', sizeof huge);
    cr_assert_eq(load(huge, sizeof huge - 1), EM_OK);
    cr_assert_eq(load(huge, sizeof huge), EM_ERR_LIMIT);
    cr_assert_eq(em_settings_load(manager, "/tmp/em-settings-absent"), EM_ERR_NOT_FOUND);
    cr_assert(em_settings_load(manager, "/tmp") == EM_ERR_SYSTEM &&
              strstr(em_last_error(), "/tmp"));
}

Test(settings, a_bad_table_adds_none_of_its_rows)
{
    em_setting rows[] = {{"vm.new", EM_SETTING_INTEGER, "1", 0, 0, "New."}, own[0]};
    cr_assert_eq(em_settings_define(manager, rows, 2), EM_ERR_EXISTS);
    rows[1] = (em_setting){"vm.odd", EM_SETTING_INTEGER, "9", 0, 5, "Out of range."};
    cr_assert_eq(em_settings_define(manager, rows, 2), EM_ERR_ARGUMENT);
    cr_assert_null(em_settings_text(manager, "vm.new"));
}

Test(settings, random_text_is_applied_or_refused_in_one_line)
{
    static const char *const pieces[] = {
        "decay", "tier.filter", "vm.passes", "vm.bias", "=",     "=",    "=",     ",",
        "#",     " ",           "\n",        "\r",      "\"",    "1",    "1e400", "-",
        "+",     "s",           "..",        "name=",   "size=", "\xc2", "\xa0",  "\xef\xbb\xbf"};
    uint64_t seed = 1, applied = 0;
    for (int round = 0; round < 50000; round++) {
        char text[200], *end = text;
        for (uint64_t left = 1 + emi_random_below(&seed, 8); left; left--)
            end = stpcpy(end, pieces[emi_random_below(&seed, sizeof pieces / sizeof *pieces)]);
        if (em_settings_set(manager, text) == EM_OK)
            applied++;
        else if (!*em_last_error() || strpbrk(em_last_error(), "\r\n"))
            cr_assert_fail("round %d", round);
    }
    cr_assert(applied > 1000 && applied < 40000);
}

Test(settings, help_shows_every_key_with_its_present_value)
{
    char *text;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    cr_assert_eq(em_settings_set(manager, "decay=5s"), EM_OK);
    cr_assert(em_settings_help(manager, stream) == EM_OK && fclose(stream) == 0);
    cr_assert(strstr(text, "\n  decay=5s  ") && strstr(text, "  vm.passes=a,b  "));
    free(text);
}

Test(settings, the_manual_has_each_row_of_the_table)
{
    static const char *const rows[] = {
#define ROW(NAME, key, type, initial, low, high, help) "| `" key "=" initial "` | " help " |\n",
        EMI_SETTINGS_TABLE(ROW)
#undef ROW
    };
    FILE *page = fopen("docs/settings.md", "r");
    cr_assert_not_null(page, "run this from the top of the tree");
    size_t found = 0;
    for (char line[300]; fgets(line, sizeof line, page);) {
        if (strncmp(line, "| `", 3) != 0)
            continue;
        cr_assert_lt(found, sizeof rows / sizeof *rows, "not in the table: %s", line);
        cr_assert_str_eq(line, rows[found], "docs/settings.md needs: %s", rows[found]);
        found++;
    }
    fclose(page);
    cr_assert_eq(found, sizeof rows / sizeof *rows);
}

Test(settings, a_number_that_could_be_misread_is_refused)
{
    static const char *const refused[] = {"threshold.entry=10.000",
                                          "threshold.entry=+1.000",
                                          "threshold.entry=1.500",
                                          "threshold.entry=1.000.000",
                                          "threshold.entry=10,000",
                                          "threshold.entry=10 000",
                                          "decay=10.000ms",
                                          "decay=1.500 s",
                                          "decay=0.4ns",
                                          "size.exponent=1e-400",
                                          "size.exponent=0,5"};
    static const char *const plain[] = {"threshold.entry=10.0",
                                        "threshold.entry=1.000e3",
                                        "threshold.entry=1000.000",
                                        "size.exponent=1.000",
                                        "decay=0.500s",
                                        "decay=1.5\xc2\xa0s"};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        cr_assert_eq(em_settings_set(manager, refused[i]), EM_ERR_FORMAT, "%s", refused[i]);
    for (size_t i = 0; i < sizeof plain / sizeof *plain; i++)
        cr_assert_eq(em_settings_set(manager, plain[i]), EM_OK, "%s", plain[i]);
    em_settings_set(manager, refused[0]);
    cr_assert(strstr(em_last_error(), "ambiguous") && strstr(em_last_error(), "10000 or 10"));
}
