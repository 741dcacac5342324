#!/usr/bin/env bash
# Times each em-prof command on generated profiles, and the report's page in headless Chromium.
# Where llvm-profdata has a like command, it runs on the same counts and values in its own format.
#
#   bench/prof.sh [METHODS]...    10,000 and 100,000 unless given
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
. bench/support/rows.sh

root=$PWD
BUILD=$(realpath "${BUILD:-build}")
PATH=$BUILD/bin:$BUILD/tests/em-prof:$PATH
[[ -x $BUILD/bin/em-prof ]] || { echo 'skipped: em-prof is not built' >&2 && exit 0; }
peer=$(command -v llvm-profdata-19 || :)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# The best of three runs, or of as many as start within a second.
milliseconds() {
    local best=$((1 << 62)) spent=0 runs began took
    for ((runs = 0; runs < 3 && spent < 1000000; runs++)); do
        began=${EPOCHREALTIME/[.,]/}
        "$@" >/dev/null 2>log || { cat log >&2 && return 1; }
        took=$((${EPOCHREALTIME/[.,]/} - began))
        spent=$((spent + took)) best=$((took < best ? took : best))
    done
    printf '%d.%d' $((best / 1000)) $((best % 1000 / 100))
}

# row CASE UNIT OURS [PEER_NAME PEER GOAL CONDITION]
row() {
    table_row em-prof "$1, $size methods" "${@:2}"
}

# measure CASE ARGUMENTS [PEER_ARGUMENTS]
measure() {
    local words ours theirs=
    read -ra words <<<"$2"
    ours=$(milliseconds em-prof "${words[@]}")
    if [[ $peer && ${3-} ]]; then
        read -ra words <<<"$3"
        theirs=$(milliseconds "$peer" "${words[@]}")
    fi
    row "$1" ms "$ours" "${theirs:+llvm-profdata ${words[0]}}" "$theirs" \
        "${theirs:+$([[ $size != 100000 ]] || echo '2x faster')}" '2 * ours <= peer'
}

cat >page.js <<'END'
async function timePage() {
  await choose(methods[0]);
  const time = async action => {
    const began = performance.now();
    await action();
    document.body.getBoundingClientRect();
    return (performance.now() - began).toFixed(1);
  };
  return [performance.now().toFixed(1), await time(() => sortBy("name")),
          await time(() => filterRows(byId("search").value = "visit")),
          await time(() => choose(methods.at(-1)))].join(" ");
}
END

(($#)) || set -- 10000 100000
for size; do
    for seed in 1 2; do
        sample many $seed.emprof "$size" $seed
        [[ $peer ]] || continue
        em-prof export --format proftext -o text $seed.emprof
        "$peer" merge --keep-vtable-symbols -o $seed.profdata text
    done
    measure summary 'summary 1.emprof' 'show --detailed-summary --topn=8 1.profdata'
    measure methods 'methods 1.emprof' 'show --topn=20 1.profdata'
    measure 'methods, all as JSON' 'methods --top 0 --json 1.emprof'
    measure values 'values 1.emprof'
    measure 'values, all' 'values --top 0 1.emprof' 'show --all-functions --ic-targets --memop-sizes --show-vtables 1.profdata'
    measure edges 'edges 1.emprof'
    measure explain 'explain Token0_parse_0 1.emprof' 'show --function=Token0_parse_0 --counts 1.profdata'
    measure diff 'diff 1.emprof 2.emprof' 'overlap 1.profdata 2.profdata'
    measure 'merge of two' 'merge -o sum.emprof 1.emprof 2.emprof' 'merge -o sum.profdata 1.profdata 2.profdata'
    measure order 'order --format gold 1.emprof'
    measure 'export proftext' 'export --format proftext 1.emprof' 'merge --text -o - 1.profdata'
    for format in json pprof lcov; do
        measure "export $format" "export --format $format 1.emprof"
    done
    measure report 'report -o report.html 1.emprof'
    row "report's size" MB "$(awk -v bytes="$(wc -c <report.html)" 'BEGIN {print bytes / 1e6}')"
    command -v "${CHROMIUM:-chromium-headless-shell}" >/dev/null || continue
    read -r opens sorts filters chooses < <("$root/tests/em-prof/browser.sh" report.html page.js 'timePage()')
    row 'report in Chromium: open' ms "$opens"
    row 'report in Chromium: sort by name' ms "$sorts"
    row 'report in Chromium: filter' ms "$filters"
    row 'report in Chromium: show a method' ms "$chooses"
done
