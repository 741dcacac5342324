/* Source text to bytecode, in one pass. Nothing here concerns libem. */
#include "vm.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING = 200 };

static const struct {
    const char *name;
    opcode op;
    int operands;
} operators[] = {{"+", OP_ADD, 2},       {"-", OP_SUBTRACT, 2},       {"*", OP_MULTIPLY, 2},
                 {"<", OP_LESS, 2},      {"=", OP_EQUAL, 2},          {"%", OP_REMAINDER, 2},
                 {"pair", OP_PAIR, 2},   {"head", OP_HEAD, 1},        {"tail", OP_TAIL, 1},
                 {"print", OP_PRINT, 1}, {"set-head", OP_SET_HEAD, 2}};

static struct {
    const char *path;
    FILE *file;
    int line, nesting;
    char token[MAX_NAME]; /* the next one; empty at the end */
    function *f;
    uint32_t top;                    /* the first free slot */
    char names[MAX_SLOTS][MAX_NAME]; /* of the slots; empty for a temporary */
} in;

static _Noreturn void refuse(const char *problem)
{
    char token[4 * MAX_NAME];
    em_text_escape(token, sizeof token, *in.token ? in.token : "the end");
    fail("%s:%d: %s, at %s", in.path, in.line, problem, token);
}

static void advance(void)
{
    int c = getc(in.file), length = 0;
    for (bool comment = false; c != EOF && (comment || c == ';' || isspace(c)); c = getc(in.file)) {
        comment = c == ';' || (comment && c != '\n' && c != '\r');
        in.line += c == '\n';
    }
    memset(in.token, 0, sizeof in.token);
    for (; c != EOF && !isspace(c) && !strchr("();", c); c = getc(in.file)) {
        if (length == MAX_NAME - 1)
            refuse("the word is too long");
        in.token[length++] = (char)c;
    }
    if (ferror(in.file))
        fail("%s: %s", in.path, strerror(errno));
    if (c == '\0')
        refuse("the file is not text");
    if (length > 0)
        ungetc(c, in.file);
    else if (c != EOF)
        in.token[0] = (char)c;
}

static bool accept(const char *token)
{
    bool found = strcmp(in.token, token) == 0;
    if (found)
        advance();
    return found;
}

static void expect(const char *token, const char *problem)
{
    if (!accept(token))
        refuse(problem);
}

static void take_name(char name[MAX_NAME])
{
    if (strchr("()", *in.token))
        refuse("a name is missing");
    memcpy(name, in.token, MAX_NAME);
    advance();
}

function *vm_find(const char *name)
{
    function *f = vm.functions;
    while (f && strcmp(f->name, name) != 0)
        f = f->next;
    return f;
}

/* A function may be used before it is defined. */
static function *mention(const char name[MAX_NAME])
{
    function *f = vm_find(name);
    if (f)
        return f;
    f = calloc(1, sizeof *f);
    if (!f)
        fail("out of memory");
    f->header.kind = FUNCTION;
    memcpy(f->name, name, MAX_NAME);
    f->next = vm.functions;
    return vm.functions = f;
}

static instruction *add(instruction made)
{
    if (in.f->length == MAX_LENGTH)
        refuse("the function is too long");
    in.f->code[in.f->length] = made;
    return &in.f->code[in.f->length++];
}

static uint32_t new_slot(void)
{
    if (in.top == MAX_SLOTS)
        refuse("the function has too many variables");
    in.names[in.top][0] = '\0';
    return in.top++;
}

/* Takes the next token if it is a variable. */
static bool accept_variable(uint32_t *slot)
{
    for (*slot = in.top; *in.token && (*slot)-- > 0;)
        if (accept(in.names[*slot]))
            return true;
    return false;
}

static void expression(uint32_t into);

static uint32_t operand(void)
{
    uint32_t slot;
    if (!accept_variable(&slot))
        expression(slot = new_slot());
    return slot;
}

static value literal(void)
{
    char word[MAX_NAME], *end;
    take_name(word);
    errno = 0;
    long long integer = strtoll(word, &end, 10);
    if (!*end && errno == 0 && integer >= INT64_MIN / 2 && integer <= INT64_MAX / 2)
        return from_integer(integer);
    double real = strtod(word, &end);
    bool is_number = !*end && !isalpha((unsigned char)*word);
    return is_number ? vm_real(in.f, real) : from_object(&mention(word)->header);
}

/* Expressions up to a closing bracket. Variables last until then. */
static void sequence(uint32_t into)
{
    if (*in.token == ')')
        add((instruction){.op = OP_CONSTANT, .a = into});
    while (*in.token != ')')
        expression(into);
}

static void assignment(uint32_t slot, uint32_t into)
{
    expression(into);
    add((instruction){.op = OP_MOVE, .a = slot, .b = into});
}

static void call(uint32_t into)
{
    uint32_t callee = in.top;
    do
        expression(new_slot());
    while (*in.token != ')');
    add((instruction){.op = OP_CALL, .a = callee, .b = in.top - callee - 1});
    add((instruction){.op = OP_MOVE, .a = into, .b = callee});
}

/* What stands between brackets. */
static void form(uint32_t into)
{
    uint32_t slot;
    if (accept("do")) {
        sequence(into);
    } else if (accept("let")) {
        for (expect("(", "a list of variables is missing"); !accept(")");) {
            char name[MAX_NAME];
            take_name(name);
            expression(slot = new_slot());
            memcpy(in.names[slot], name, MAX_NAME);
        }
        sequence(into);
    } else if (accept("set")) {
        if (!accept_variable(&slot))
            refuse("there is no such variable");
        assignment(slot, into);
    } else if (accept("if")) {
        instruction *branch = add((instruction){.op = OP_BRANCH, .a = operand()});
        expression(into);
        instruction *jump = add((instruction){.op = OP_JUMP});
        branch->k = in.f->length;
        sequence(into);
        jump->k = in.f->length;
    } else if (accept("while")) {
        uint32_t top = in.f->length;
        add((instruction){.op = OP_LOOP});
        instruction *branch = add((instruction){.op = OP_BRANCH, .a = operand(), .b = 1});
        sequence(into);
        add((instruction){.op = OP_JUMP, .k = top});
        branch->k = in.f->length;
        add((instruction){.op = OP_CONSTANT, .a = into});
    } else {
        for (size_t i = 0; i < sizeof operators / sizeof *operators; i++) {
            if (!accept(operators[i].name))
                continue;
            uint32_t b = operand(), c = operators[i].operands == 2 ? operand() : b;
            add((instruction){.op = operators[i].op, .a = into, .b = b, .c = c});
            return;
        }
        call(into);
    }
}

static void expression(uint32_t into)
{
    uint32_t top = in.top, slot;
    if (++in.nesting > MAX_NESTING)
        refuse("the brackets are too deep");
    if (accept("(")) {
        form(into);
        expect(")", "a closing bracket is missing");
    } else if (accept_variable(&slot)) {
        add((instruction){.op = OP_MOVE, .a = into, .b = slot});
    } else {
        add((instruction){.op = OP_CONSTANT, .a = into, .k = literal()});
    }
    in.nesting--;
    in.top = top;
}

static void definition(void)
{
    char name[MAX_NAME];
    expect("(", "a definition is missing");
    expect("def", "a definition starts with def");
    take_name(name);
    in.f = mention(name);
    if (in.f->length > 0)
        refuse("the function is already defined");
    expect("(", "a list of parameters is missing");
    for (in.top = 0; !accept(")"); in.f->parameters++)
        take_name(in.names[new_slot()]);
    uint32_t result = new_slot();
    sequence(result);
    add((instruction){.op = OP_RETURN, .a = result});
    advance();
}

void vm_parse(const char *path)
{
    in.path = path;
    in.line = 1;
    in.file = fopen(path, "r");
    if (!in.file)
        fail("%s: %s", path, strerror(errno));
    advance();
    accept("\xef\xbb\xbf"); /* a byte order mark */
    while (*in.token)
        definition();
    fclose(in.file);
    mention((char[MAX_NAME]){"main"});
    for (function *f = vm.functions; f; f = f->next)
        if (f->length == 0)
            fail("%s: %s is not defined", path, f->name);
}
