# shellcheck shell=bash
# Compares em-run with native code. Source it after tests/support/script.sh. RUN_SECONDS is how
# long a run may take before it counts as hung.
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
# the program right, but is a fault all the same. A sanitizer's symbolizer may complain as it matches a
# suppression.
agrees() {
    observe "$2" "${RUN_SECONDS:-300}" "$BUILD/bin/em-run" --log --module "$settle" -l "$settle" "${@:3}" "$2"
    diff <(cat "$1.out" "$1.err") <(cat "$2.out" && sed -E '/^(em|[^ ]*llvm-symbolizer[^ ]*): /d' "$2.err") || {
        tail -n 5 "$2.err"
        return 1
    }
    same "$(sed -E '/^em: failed/!d; /: (stress|cancelled)/d' "$2.err")" ""
}

# ends_optimised LOG: whether a whole function, and not only a loop or a region, was left in tier 1.
ends_optimised() {
    awk '$2 == "compile" && $5 !~ /^osr/ && $3 !~ /\.cold\./ {optimised[$3] = $4 == "tier=1"}
        $2 == "invalidate" {optimised[$3] = 0}
        END {for (name in optimised) if (optimised[name]) exit 0; exit 1}' "$1"
}

# agrees_twice ...: the same, and then from the saved profile. All optimised code is cached, so a
# first run that ended with some must give the second a warm start.
agrees_twice() {
    rm -f "$2.emp"
    agrees "$@" --save "$2.emp"
    [[ -s $2.emp ]] || same "no file" "a profile from --save"
    ln -sf "${2##*/}" "$2.warm"
    agrees "$1" "$2.warm" "${@:3}" --load "$2.emp"
    ! ends_optimised "$2.err" || restored "$2.warm.err" ||
        same "$(grep '^em: cache' "$2.warm.err")" "a start from cached code"
}

# restored LOG
restored() {
    grep -q '^em: cache: restored functions=[1-9]' "$1"
}

# compiled PATTERN LOG: agreement says little unless the later tiers were reached.
compiled() {
    grep -qE "^em: compile .*$1" "$2"
}
