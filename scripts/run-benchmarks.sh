#!/usr/bin/env bash
# Runs the named benchmarks, or all, one at a time. Then prints the rows of every benchmark that has
# been run, and writes them to $BUILD/bench as JSON, Markdown and a plot.
set -euo pipefail
cd "$(dirname "$0")/.."
export BUILD=${BUILD:-build}
out=$BUILD/bench
mkdir -p "$out"

names=()
for source in bench/*.c bench/*.sh; do
    name=${source#bench/}
    names+=("${name%.*}")
done
mapfile -t names < <(printf '%s\n' "${names[@]}" | sort -u)
(($#)) || set -- "${names[@]}"

failed=()
for name; do
    command=bench/$name.sh
    [[ -x $command ]] || command=$BUILD/bin/bench-$name
    echo "bench: running $name" >&2
    "$command" >"$out/$name.rows" || failed+=("$name")
done

machine="$(sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo), $(nproc) cores, $(uname -sm), $(date +%F)"
render() {
    awk -F '\t' -v format="$1" -v machine="$machine" -f bench/support/report.awk "$out"/*.rows
}
render json >"$out/results.json"
render markdown >"$out/results.md"
render plot >"$out/advantage.tsv"
(cd "$out" && gnuplot "$OLDPWD/bench/support/advantage.gnuplot")
render text
echo "Written to $out: results.json, results.md, advantage.png"
if ((${#failed[@]})); then
    echo "bench: these failed, so their rows are incomplete: ${failed[*]}" >&2
    exit 1
fi
