#!/usr/bin/env bash
# A real profile: Duktape's, from em-run, beside the one that clang's own instrumentation gives.
. tests/em-prof/setup.sh
need em-run "$CLANG" llvm-profdata-19 /usr/share/duktape/duktape.c

# Duktape seeds its string hash and its sort's pivots with an address and the time, which would make
# every run's counts differ.
sed -E '/hash_seed = |rnd_state/ s/\(duk_uintptr_t\) res|duk_time_get_ecmascript_time\(.*\)|tmp_u64/1/' \
    /usr/share/duktape/duktape.c >duktape.c
script=$ROOT/bench/workloads/mixed.js
compile() {
    "$CLANG" -I. -isystem /usr/share/duktape "$ROOT/bench/workloads/js.c" "$@"
}

make_profiles() {
    # Without __NO_INLINE__, only this build would have a body for atoi().
    compile -O2 -D__NO_INLINE__ -gline-tables-only -Xclang -disable-llvm-passes -emit-llvm -c -o js.bc
    compile -fprofile-instr-generate -mllvm -enable-value-profiling -mllvm -vp-counters-per-site=8 -o js -lm
    same "$(em-run --no-tier-up --save js.emprof js.bc "$script" 1)" 46569
    same "$(LLVM_VP_MAX_NUM_VALS_PER_SITE=255 LLVM_PROFILE_FILE=clang.profraw ./js "$script" 1)" 46569
    em-prof export --format proftext -o ours.proftext js.emprof
    local side
    for side in ours.proftext clang.profraw; do
        # As "entries FUNCTION COUNT" and "target FUNCTION SITE TARGET COUNT" lines, for what ran.
        llvm-profdata-19 show --all-functions --ic-targets "$side" |
            sed 's/js\.c[:;]//; s/, ,/ unknown/' | tr -d '[],' |
            awk '/^  [^ ]+:$/ {name = substr($1, 1, length($1) - 1)}
                 /Function count:/ && $3 {print "entries", name, $3}
                 /^\t.*%\)$/ {print "target", name, $1, $(NF - 2), $(NF - 1)}' | sort >"${side%.*}"
    done
}

entry_counts_are_clangs() {
    (($(grep -c ^entries clang) > 500))
    diff <(grep ^entries ours) <(grep ^entries clang)
}

# Ours are sampled past a site's first thousand events, so they are compared as shares of the site.
call_targets_are_clangs() {
    awk '$1 != "target" {next}
        {side = FILENAME == "ours"; site = $2 " " $3; sites[site]; total[side, site] += $5}
        $4 != "unknown" {count[side, site, $4] = $5; site_of[site, $4] = site}
        END {
            for (site in sites) {
                compared++
                if (total[0, site] != total[1, site])
                    bad = bad site ": " total[1, site] " calls, not " total[0, site] "\n"
            }
            for (pair in site_of) {
                error = count[1, pair] - count[0, pair]
                if (!count[0, pair] || error ^ 2 > (0.05 * total[0, site_of[pair]]) ^ 2)
                    bad = bad pair ": " count[1, pair] + 0 " calls, not " count[0, pair] + 0 "\n"
            }
            printf "%s", bad
            exit bad != "" || compared < 10
        }' ours clang
}

the_profile_round_trips() {
    em-prof merge -o copy.emprof js.emprof
    cmp copy.emprof js.emprof
    em-prof merge -o copies.emprof js.emprof js.emprof
    em-prof merge -o weighted.emprof --weight 2 js.emprof
    cmp copies.emprof weighted.emprof
    same "$(ask '[.method_overlap, .edge_overlap, .value_overlap]' diff js.emprof copy.emprof)" '[1,1,1]'
}

# The run is too short for its few samples of time to be the same twice, so nothing here
# depends on a rank by time.
commands_lead_to_the_interpreter() {
    local interpreter=duk__js_execute_bytecode_inner
    em-prof methods --sort work --top 5 js.emprof >out
    has out "$interpreter"
    em-prof values --top 0 js.emprof >out
    has out '* duk_default_alloc_function'
    em-prof edges --name "$interpreter" js.emprof >out
    has out duk_js_executor.c:
    em-prof explain "$interpreter" js.emprof >out
    has out 'Hottest branches'
    em-prof order --top 0 js.emprof >out
    grep -x "$interpreter" out
}

pprof_and_lcov_read_the_same_totals() {
    need go lcov
    em-prof export --format pprof -o js.pb.gz js.emprof
    HOME=$scratch go tool pprof -top -sample_index=work js.pb.gz >out
    has out "of $(ask .work summary js.emprof) total"
    em-prof export --format lcov -o js.info js.emprof
    lcov --summary js.info >out 2>&1
    has out "($(grep -c ^entries clang) of "
}

for name in make_profiles entry_counts_are_clangs call_targets_are_clangs the_profile_round_trips \
    commands_lead_to_the_interpreter pprof_and_lcov_read_the_same_totals; do
    check "${name//_/ }" $name
done
finish
