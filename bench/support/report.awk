# Renders benchmark rows (see bench.h) in a `format`: text, markdown, json or plot.

function figure(x) {
    return x == "-" ? x : sprintf(x * x >= 1e6 ? "%.0f" : x * x >= 1e4 ? "%.4g" : "%.3g", x)
}

# Above 1, libem is ahead.
function advantage(unit, ours, peer) {
    if (peer == "-" || ours <= 0 || peer <= 0)
        return "-"
    return unit ~ /^%/ ? ours / peer : peer / ours
}

function quoted(text) {
    gsub(/[\\"]/, "\\\\&", text)
    return text == "-" ? "null" : "\"" text "\""
}

function number(x) {
    return x == "-" ? "null" : x + 0
}

function times(x) {
    return x == "-" ? x : figure(x) "x"
}

function print_row(first, last) {
    ratio = advantage($4, $5, $7)
    goal = $8 == "-" ? "" : $8 ": " ($9 == "met" ? $9 : format == "text" ? "MISSED" : "**missed**")
    if (format == "json") {
        printf "    {\"group\": %s, \"case\": %s, \"unit\": %s, \"ours\": %s, \"peer_name\": %s, " \
            "\"peer\": %s, \"advantage\": %s, \"goal\": %s, \"verdict\": %s}%s\n", quoted($2),
            quoted($3), quoted($4), number($5), quoted($6), number($7), number(ratio), quoted($8),
            quoted($9), last ? "" : ","
    } else if (format == "markdown") {
        if (first)
            printf "\n## %s\n\n| Case | libem | Peer | Its figure | Advantage | Goal |\n" \
                "|---|--:|---|--:|--:|---|\n", $2
        printf "| %s | %s %s | %s | %s | %s | %s |\n", $3, figure($5), $4, $6, figure($7),
            times(ratio), goal
    } else if (format == "text") {
        if (first)
            printf "\n%s\n", $2
        printf "  %-58s %9s %-8s %-30s %9s %8s  %s\n", $3, figure($5), $4, $6, figure($7),
            times(ratio), goal
    } else if (ratio != "-" && $8 != "-") {
        if (!($2 in place))
            place[$2] = ++places
        print place[$2] "\t" $2 "\t" ratio "\t" ($9 == "met")
    }
}

$1 == "row" {
    if (!($2 in size))
        groups[++group_count] = $2
    rows[$2, ++size[$2]] = $0
    verdicts[$9]++
}

END {
    summary = sprintf("%d goals met, %d missed.", verdicts["met"], verdicts["missed"])
    if (format == "json")
        printf "{\n  \"machine\": %s,\n  \"rows\": [\n", quoted(machine)
    if (format == "markdown")
        printf "# Benchmark results\n\nWritten by `make bench` on %s. %s\n" \
            "An advantage above 1x means that libem is ahead. " \
            "[Performance](performance.md) gives the methods.\n", machine, summary
    for (g = 1; g <= group_count; g++) {
        for (i = 1; i <= size[groups[g]]; i++) {
            $0 = rows[groups[g], i]
            print_row(i == 1, g == group_count && i == size[groups[g]])
        }
    }
    if (format == "json")
        print "  ]\n}"
    if (format == "text")
        printf "\n%s %s\n", machine ".", summary
}
