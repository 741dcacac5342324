/* em-prof reads saved profiles. This file is its command line. */
#include "prof.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "Usage: em-prof COMMAND [OPTION]... FILE...\n"
    "  or:  em-prof explain [OPTION]... METHOD FILE...\n"
    "  or:  em-prof diff [OPTION]... OLD NEW\n"
    "  or:  em-prof diff [OPTION]... OLD... --versus NEW...\n"
    "Read the profiles that libem saves. Several FILEs are added together.\n"
    "\n"
    "Commands:\n"
    "  summary  what matters most and what to do, then the totals and rankings\n"
    "  methods  methods, ranked by time, or without that by the blocks that they ran\n"
    "  values   value sites, ranked by what specialising them would gain\n"
    "  edges    edges, ranked by count, with how often each branch takes them\n"
    "  explain  one method's compiles, failures and deoptimisations, and why it\n"
    "           ended in its tier\n"
    "  diff     which was faster, by how much and where, and what else moved\n"
    "  tune     replay a run that was recorded with record=on, and say which\n"
    "           settings would be better\n"
    "  merge    write the sum of the profiles as a profile\n"
    "  order    symbols, hottest first, for a linker\n"
    "  report   one self-contained HTML page\n"
    "  export   write the profile in another tool's format\n"
    "\n"
    "Options:\n"
    "  -n, --name=PATTERN    only methods whose name contains PATTERN, in either\n"
    "                        case, or matches it as a shell wildcard;\n"
    "                        C++ and Rust names match mangled or not\n"
    "  -m, --module=PATTERN  the same, for their module\n"
    "  -t, --top=N           only the first N rows, or all for 0; tables show 20\n"
    "  -j, --json            print JSON in place of tables\n"
    "  -s, --sort=KEY        for methods: time, work, entries, backedges, compile,\n"
    "                        deopts or size\n"
    "  -f, --format=FORMAT   for export: proftext, json, pprof or lcov;\n"
    "                        for order: lld (the default), gold or ld\n"
    "  -k, --kind=KIND       for order: the access log's data of KIND, by first touch\n"
    "      --versus          for diff: parts the old runs from the new, whose spread\n"
    "                        shows how much is noise\n"
    "      --no-source       do not quote the program's source files\n"
    "  -w, --weight=N        multiply the counts of the FILEs after it by N\n"
    "  -o, --output=FILE     write to FILE, which is replaced only on success\n"
    "  -h, --help            print this help\n"
    "      --version         print the version\n"
    "\n"
    "Examples:\n"
    "  em-run --save js.emprof js.bc mixed.js 40\n"
    "  em-prof summary js.emprof\n"
    "  em-prof values --name 'duk_js_*' --top 5 js.emprof\n"
    "  em-prof explain duk_heap_strtable_intern js.emprof\n"
    "  em-prof diff monday.emprof tuesday.emprof\n"
    "  em-prof merge -o all.emprof old.emprof --weight 3 today/*.emprof\n"
    "  em-prof report -o js.html js.emprof\n"
    "  em-prof export --format pprof -o js.pb.gz js.emprof\n"
    "\n"
    "Environment:\n"
    "  NO_COLOR  if set, a terminal gets no colour either\n"
    "\n"
    "Exit status:\n"
    "  0  success\n"
    "  1  a file could not be read or written, or no method matched\n"
    "  2  the command line was wrong\n";

typedef struct command {
    const char *name;
    void (*run)(const request *asked, FILE *out); /* NULL for merge, which libem writes */
    const char *options; /* the letters that it takes, besides o, w and S */
    size_t top;
} command;

static const command commands[] = {{"summary", run_summary, "nmtj", 8},
                                   {"methods", run_methods, "nmtjs", 20},
                                   {"values", run_values, "nmtj", 20},
                                   {"edges", run_edges, "nmtj", 20},
                                   {"explain", run_explain, "nmtj", 8},
                                   {"diff", run_diff, "nmtjv", 20},
                                   {"merge", NULL, "", SIZE_MAX},
                                   {"order", run_order, "nmtfk", SIZE_MAX},
                                   {"report", run_report, "nmt", SIZE_MAX},
                                   {"export", run_export, "nmtf", SIZE_MAX},
                                   {"tune", run_tune, "tj", 12}};

static const struct option options[] = {
    {"name", required_argument, NULL, 'n'},   {"module", required_argument, NULL, 'm'},
    {"top", required_argument, NULL, 't'},    {"json", no_argument, NULL, 'j'},
    {"sort", required_argument, NULL, 's'},   {"format", required_argument, NULL, 'f'},
    {"kind", required_argument, NULL, 'k'},   {"weight", required_argument, NULL, 'w'},
    {"output", required_argument, NULL, 'o'}, {"help", no_argument, NULL, 'h'},
    {"versus", no_argument, NULL, 'v'},       {"no-source", no_argument, NULL, 'S'},
    {"version", no_argument, NULL, 'V'},      {0}};

static uint64_t parse_number(const char *option, const char *text, uint64_t least)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || number < least)
        fail_usage("%s takes a whole number%s, not '%s'", option, least ? " from 1" : "", text);
    return number;
}

static _Noreturn void print_and_exit(const char *text)
{
    FILE *out = output_open(NULL);
    fputs(text, out);
    output_close(out);
    exit(0);
}

static const command *find_command(const char *name)
{
    if (strcmp(name, "help") == 0)
        print_and_exit(help);
    const char *list = commands[0].name;
    for (size_t i = 1; i < LENGTH(commands); i++)
        list = formatted("%s, %s", list, commands[i].name);
    return &commands[choose("the command", name, list)];
}

typedef struct parser {
    const command *command;
    request asked;
    uint64_t weight;
    bool weight_unused;
    const char *given[128]; /* by option letter: its value, or "" if it takes none */
} parser;

static void take_operand(parser *line, const char *word)
{
    if (!line->command) {
        line->command = find_command(word);
        return;
    }
    line->asked.inputs.items[line->asked.inputs.count++] = (em_saved_input){word, line->weight};
    line->weight_unused = false;
}

static void take_option(parser *line, int letter, const char *word)
{
    const char *value = line->given[letter] = optarg ? optarg : "";
    switch (letter) {
    case 1:
        take_operand(line, value);
        break;
    case 't':
        line->asked.top = parse_number("--top", value, 0);
        break;
    case 'w':
        line->weight = parse_number("--weight", value, 1);
        line->weight_unused = true;
        break;
    case 'v':
        line->asked.first_new = line->asked.inputs.count;
        break;
    case 'S':
        sources_disable();
        break;
    case 'h':
        print_and_exit(help);
    case 'V':
        print_and_exit("em-prof (libem) " EM_VERSION_STRING "\n");
    case ':':
        fail_usage("%s needs a value", word);
    case '?':
        fail_usage("unknown option '%s'", word);
    default:
        break;
    }
}

/* Checks what only the whole line can show, and fills in the defaults. */
static void complete(parser *line)
{
    request *asked = &line->asked;
    const command *chosen = line->command;
    asked->filter = (filter){.name = line->given['n'], .module = line->given['m']};
    asked->json = line->given['j'];
    asked->sort = line->given['s'];
    asked->format = line->given['f'];
    asked->kind = line->given['k'];
    asked->output = line->given['o'];
    if (!chosen)
        fail_usage("no command given");
    for (const struct option *each = options; each->name; each++)
        if (line->given[each->val] && !strchr("owS", each->val) &&
            !strchr(chosen->options, each->val))
            fail_usage("%s does not take --%s", chosen->name, each->name);
    if (line->weight_unused)
        fail_usage("--weight goes before the files that it applies to");
    if (chosen->run == run_explain && !asked->filter.name) {
        if (asked->inputs.count < 2)
            fail_usage("explain takes a method's name and a profile");
        asked->filter.name = asked->inputs.items++->path;
        asked->inputs.count--;
    }
    if (!asked->inputs.count)
        fail_usage("%s needs a profile, such as one from em-run --save", chosen->name);
    if (!chosen->run && (!asked->output || strcmp(asked->output, "-") == 0))
        fail_usage("merge needs -o FILE");
    asked->top = !line->given['t'] ? chosen->top : asked->top ? asked->top : SIZE_MAX;
}

/* `em-prof report -o *.emprof` is an easy slip, and would put a page in place of a profile.
 * One that is damaged or of a later version is kept too. */
static void protect_profiles(const char *output)
{
    struct stat facts;
    FILE *file =
        output && stat(output, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(output, "rb") : NULL;
    if (!file)
        return;
    char start[sizeof "\211EMPF"] = "";
    bool is_profile = fgets(start, sizeof start, file) && strcmp(start, "\211EMPF") == 0;
    fclose(file);
    if (is_profile)
        fail("%s is a saved profile, and only merge will replace one", output);
}

static void merge(const request *asked)
{
    em_saved *sum = merge_inputs(asked->inputs);
    require(em_saved_write(sum, asked->output));
    progress(NULL, 0);
    em_saved_destroy(sum);
}

int main(int argc, char **argv)
{
    /* A parent may have ignored it, and a closed pipe should end us without a word. */
    signal(SIGPIPE, SIG_DFL);
    em_saved_input *operands = allocated(calloc((size_t)argc + 1, sizeof *operands));
    parser line = {.asked.inputs.items = operands, .weight = 1};
    for (int at = optind, letter;
         (letter = getopt_long(argc, argv, "-:n:m:t:js:f:k:w:o:h", options, NULL)) != -1;
         at = optind)
        take_option(&line, letter, argv[at]);
    while (optind < argc)
        take_operand(&line, argv[optind++]);
    complete(&line);

    if (line.command->run) {
        protect_profiles(line.asked.output);
        FILE *out = output_open(line.asked.output);
        line.command->run(&line.asked, out);
        output_close(out);
    } else {
        merge(&line.asked);
    }
    free(operands);
    return 0;
}
