# shellcheck shell=bash
# Compares em-run with native code. Source it after tests/support/script.sh.
: "${scratch:?}"

settle=$BUILD/tests/em-run/settle.so
need "$BUILD/bin/em-run" "$settle" "$CLANG"

# The arguments look like em-run's own options, which end at the program's name.
arguments=(-x -l name -- --log "" "two words")

# observe PREFIX SECONDS COMMAND...: records the output, the errors and the exit status.
observe() {
    local status=0
    { timeout -k 5 "$2" "${@:3}" "${arguments[@]}" <<<"some input" >"$1.out" 2>"$1.err"; } \
        2>/dev/null || status=$?
    echo "status $status" >>"$1.out"
}

# agrees NATIVE_PREFIX BITCODE OPTION...: leaves the log in BITCODE.err. A compile that fails leaves
# the program right, but is a fault all the same.
agrees() {
    observe "$2" 300 "$BUILD/bin/em-run" --log --module "$settle" -l "$settle" "${@:3}" "$2"
    grep '^em: compile' "$2.err" >>"$scratch/compiles" || :
    diff <(cat "$1.out" "$1.err") <(cat "$2.out" && grep -v '^em: ' "$2.err") || {
        tail -n 5 "$2.err"
        return 1
    }
    same "$(grep '^em: failed' "$2.err" | grep -vE ': (stress|cancelled)')" ""
}

# agrees_twice ...: the same, and then from the code that the run has cached, if it lived to do so.
agrees_twice() {
    rm -f "$2.emp"
    agrees "$@" --save "$2.emp"
    [[ -f $2.emp ]] || return 0
    cp "$2" "$2.warm"
    agrees "$1" "$2.warm" "${@:3}" --load "$2.emp"
    grep '^em: cache: restored functions=[1-9]' "$2.warm.err" >>"$scratch/restored" || :
}

# most_were_restored COUNT: of that many programs.
most_were_restored() {
    local restored
    restored=$(wc -l <"$scratch/restored")
    echo "$restored of $1 started from cached code"
    ((2 * restored > $1))
}

# compiled PATTERN [LOG]: agreement says little unless the later tiers were reached.
compiled() {
    grep -qE "^em: compile .*$1" "${2:-$scratch/compiles}"
}
