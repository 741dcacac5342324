# Turns the records of bench/corpus.sh into benchmark rows, and every time into a Markdown table.
# A record is KIND CASE tuned|held-out, then:
#
#   time LENGTH STRATEGY SECONDS measured|projected      steady OURS_MS NATIVE_MS
#   warm|uncached WARM_SECONDS|never COLD_SECONDS RUN_SECONDS STEADY_MS COLD_STEADY_MS
#   wrong LENGTH warm|uncached WRONG_SECONDS COLD_SECONDS
#   without edges|values|contexts WITH_MS WITHOUT_MS      again SECONDS

function row(group, name, unit, ours, peer_name, peer, goal, met) {
    rows[group] = rows[group] sprintf("row\t%s\t%s\t%s\t%.4g\t%s\t%.4g\t%s\t%s\n", group, name, unit,
                                      ours, peer_name, peer, goal, goal == "-" ? "-" : met ? "met" : "missed")
}

function gather(key, value) {
    logs[$3, key] += log(value)
    counts[$3, key]++
}

function mean(set, key) {
    return exp(logs[set, key] / counts[set, key])
}

function against_the_best(key,    i, best, ours, factor) {
    best = fixed[1]
    for (i = 2; i <= 4; i++)
        if (time[key, fixed[i]] < time[key, best])
            best = fixed[i]
    ours = time[key, "em-run"]
    if (key ~ /^duktape-mixed/) {
        factor = key ~ /short$/ ? 1.25 : 2
        row(DUKTAPE, key, "s", ours, title[best], time[key, best],
            factor "x faster than the best fixed strategy", ours * factor <= time[key, best])
    } else {
        row(key ~ /held out/ ? HELD_OUT : CORPUS, key, "s", ours, title[best], time[key, best],
            "at most 15% behind the best fixed strategy", ours <= 1.15 * time[key, best])
    }
}

BEGIN {
    split("mcjit-O0 lli orc-lazy opt-lli em-run native", fixed)
    split("short medium long", lengths)
    split("lli -O0 (MCJIT);lli;lli (lazy ORC);opt -O2, then lli;em-run;native -O2", titles, ";")
    for (i = 1; i <= 6; i++)
        title[fixed[i]] = titles[i]
    groups[1] = DUKTAPE = "Duktape, bitcode to exit"
    groups[2] = CORPUS = "Corpus, bitcode to exit"
    groups[3] = HELD_OUT = "Held-out programs, bitcode to exit"
    groups[4] = STEADY = "Steady state"
    groups[5] = WARM = "Warm start"
    groups[6] = UNCACHED = "Warm start from a profile alone, with no cached code"
    groups[7] = WORTH = "What each profile contributes"
}

{ name = $2 ($3 == "held-out" ? " (held out)" : "") }

$1 == "time" {
    key = name ", " $4
    if (!((name ", short") in listed))
        for (i = 1; i <= 3; i++)
            listed[keys[++cases] = name ", " lengths[i]]
    time[key, $5] = $6
    mark[key, $5] = $7 == "projected" ? "~" : ""
    projected[$3, $5] += $7 == "projected"
    gather($5, $6)
}

$1 == "steady" {
    row(STEADY, name, "ms/round", $4, title["native"], $5,
        $2 == "duktape-mixed" ? "1.15x faster" : "-", $4 * 1.15 <= $5)
    gather("steady", $4)
    gather("native steady", $5)
}

$1 == "warm" || $1 == "uncached" {
    never = $4 == "never"
    row($1 == "warm" ? WARM : UNCACHED, name ", time to 90% of peak speed" (never ? " (not reached)" : ""),
        "s", never ? $6 : $4, "cold start", $5, $1 == "warm" ? "2x faster" : "-", !never && 2 * $4 <= $5)
}

$1 == "warm" {
    row(WARM, name ", steady state", "ms/round", $7, "cold start", $8, "-")
}

$1 == "again" {
    peer = time[name ", short", fixed[1]]
    row(WARM, name ", a second short run", "s", $4, title[fixed[1]] (mark[name ", short", fixed[1]] ? " (projected)" : ""),
        peer, $2 == "duktape-mixed" ? "8x faster" : "-", 8 * $4 <= peer)
}

$1 == "wrong" {
    row($5 == "warm" ? WARM : UNCACHED, name ", " $4 ", with a wrong profile", "s", $6, "cold start", $7,
        "under 5% slower", $6 < 1.05 * $7)
}

$1 == "without" {
    row(WORTH, name ", steady state", "ms/round", $5, "without the profile of " $4, $6, "-")
}

END {
    header = "| Seconds (~ is projected) |"
    for (i = 1; i <= 6; i++)
        header = header " " titles[i] " |"
    print header "\n|---|--:|--:|--:|--:|--:|--:|" >table
    for (c = 1; c <= cases; c++) {
        against_the_best(keys[c])
        line = "| " keys[c] " |"
        for (i = 1; i <= 6; i++)
            line = line sprintf(" %s%.3f |", mark[keys[c], fixed[i]], time[keys[c], fixed[i]])
        print line >table
    }

    split("tuned held-out", sets)
    for (s = 1; s <= 2; s++) {
        set = sets[s]
        if (!counts[set, "steady"])
            continue
        for (i = 1; i <= 4; i++) {
            n = projected[set, fixed[i]]
            row(s == 1 ? CORPUS : HELD_OUT, "geometric mean of " counts[set, "em-run"] " runs", "s",
                mean(set, "em-run"), titles[i] (n ? " (" n " projected)" : ""), mean(set, fixed[i]),
                "2x faster", 2 * mean(set, "em-run") <= mean(set, fixed[i]))
        }
        row(STEADY, "geometric mean, " set, "ms/round", mean(set, "steady"), title["native"],
            mean(set, "native steady"), "no slower", mean(set, "steady") <= mean(set, "native steady"))
    }
    for (g = 1; g in groups; g++)
        printf "%s", rows[groups[g]]
}
