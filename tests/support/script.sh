# shellcheck shell=bash
# What test scripts share. They run from the root of the source tree, and begin with
#
#     . tests/support/script.sh
#
# then call `check` for each case and `finish` last. $scratch is a folder that is removed at exit.
set -uo pipefail

: "${BUILD:=$PWD/build}" "${CC:=cc}" "${CXX:=c++}" "${CLANG:=clang-19}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export XDG_CACHE_HOME=$scratch/cache # em-run keeps code there
passed=0 failed=0 skipped=0

# need PROGRAM_OR_PATH...: skips the whole script unless each is there.
need() {
    local each
    for each; do
        [[ $each == */* && -e $each ]] || command -v "$each" >/dev/null || {
            echo "skipped: $each is missing"
            exit 77
        }
    done
}

# check NAME COMMAND...: one case. The command runs in a subshell under `set -e`, and its output is
# shown only if it fails. Status 77 skips the case, with the last line of output as the reason.
check() {
    local output
    output=$(
        set -e
        "${@:2}" 2>&1
    )
    case $? in
    0) passed=$((passed + 1)) ;;
    77) skipped=$((skipped + 1)) && echo "skipped: $1: $(tail -n 1 <<<"${output//skipped: }")" ;;
    *) failed=$((failed + 1)) && echo "FAILED: $1" && tail -n 30 <<<"$output" ;;
    esac
}

# same GOT WANTED
same() {
    [[ $1 == "$2" ]] || {
        printf 'got:    %s\nwanted: %s\n' "$1" "$2"
        return 1
    }
}

# fails COMMAND...: `set -e` takes no notice of `! COMMAND`.
fails() {
    ! "$@" || {
        echo "should have failed: $*"
        return 1
    }
}

finish() {
    echo "$passed passed, $failed failed, $skipped skipped"
    exit $((failed > 0))
}
