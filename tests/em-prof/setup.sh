# shellcheck shell=bash
# What em-prof's tests share: they run in $scratch, where each sample is SCENARIO.emprof.
. tests/support/script.sh

need "$BUILD/bin/em-prof" "$BUILD/tests/em-prof/sample" jq
export PATH=$BUILD/bin:$BUILD/tests/em-prof:$PATH LC_ALL=C.UTF-8 ROOT=$PWD
cd "$scratch" || exit
for scenario in story later hostile huge untidy empty; do
    sample $scenario $scenario.emprof || exit
done

# ask JQ_FILTER ARGUMENT...: part of a command's JSON.
ask() {
    em-prof "${@:2}" --json | jq -c "$1"
}

# has FILE TEXT: runs of spaces in the file count as one.
has() {
    tr -s ' ' <"$1" | grep -F -- "$2" >/dev/null || {
        head -n 25 "$1"
        echo "$1 lacks: $2"
        return 1
    }
}

# refused STATUS TEXT ARGUMENT...: em-prof prints only one line, on stderr.
refused() {
    local status=0
    em-prof "${@:3}" >out 2>err || status=$?
    same "$status $(wc -c <out) $(wc -l <err)" "$1 0 1"
    has err "$2"
}

# harmless FILE: valid UTF-8, with no control but the line ends, and nothing that reorders text.
harmless() {
    [[ -s $1 ]]
    iconv -f UTF-8 -t UTF-16 "$1" >/dev/null
    fails grep -anP '[\x{0}-\x{9}\x{b}-\x{1f}\x{7f}-\x{9f}\x{2028}-\x{202e}]' "$1"
}
