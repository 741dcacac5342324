#!/usr/bin/env bash
# Both lcov outputs, of a program whose functions begin with an #include.
lcov2=$PWD/tests/support/lcov2.awk
. tests/support/script.sh
. tests/em-run/common.sh
need "$BUILD/bin/em-prof"

printf '\n\n\n%s\n' 'if (n > 100) n = 0;' >first.inc
cat >own.c <<'END'
static int twice(int n)
{
#include "first.inc"
    if (n & 1)
        return 2 * n;
    return n + n;
}

int main(void)
{
    int total = 0;
    for (int i = 0; i < 10; i++)
        total += twice(i);
    return total != 90;
}
END
"$CLANG" -g -emit-llvm -c ./own.c -o own.bc || exit
em-run --no-tier-up --module coverage:out=module.info --save own.emprof own.bc || exit
em-prof export --format lcov -o export.info own.emprof || exit

# keeps_own_lines TRACEFILE
keeps_own_lines() {
    awk -f "$lcov2" "$1"
    sed -n '/^SF:.*\/own.c$/,/^end_of_record/p' "$1" >own
    has own '^FNDA:10,twice$'
    has own '^DA:4,10$'
    has own '^DA:5,5$'
    has own '^DA:6,5$'
}

check "the coverage module keeps a function's own lines" keeps_own_lines module.info
check "the export keeps a function's own lines" keeps_own_lines export.info
finish
