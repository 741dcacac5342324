# shellcheck shell=bash
# The rows of bench.h, for benchmarks that are scripts.

# table_row GROUP CASE UNIT OURS [PEER_NAME PEER [GOAL CONDITION]]: the figures are awk expressions,
# and the condition is one over `ours` and `peer`.
table_row() {
    awk -v group="$1" -v name="$2" -v unit="$3" -v peer_name="${5:--}" -v goal="${7:--}" "BEGIN {
        ours = $4; peer = ${6:-\"-\"}; OFS = \"\t\"
        verdict = goal == \"-\" ? \"-\" : (${8:-0}) ? \"met\" : \"missed\"
        print \"row\", group, name, unit, ours, peer_name, peer, goal, verdict }"
}

# The median of the numbers on standard input.
middle() {
    sort -g | awk '{all[NR] = $1} END {print all[int((NR + 1) / 2)]}'
}
