#!/usr/bin/env bash
. tests/em-prof/setup.sh

eager_ns=$(recorded record=on,threshold.entry=1000 eager.emprof) || exit
default_ns=$(recorded record=on default.emprof) || exit

it_predicts_other_settings() {
    same "$(ask "(.replayed_ns / $eager_ns - 1 | fabs) < 0.1" tune eager.emprof)" true
    same "$(ask ".trials[] | select(.settings == \"patience=1\") | (.predicted_ns / $default_ns - 1 | fabs) < 0.1" \
        tune eager.emprof)" true
}

its_advice_helps() {
    local advised_ns
    advised_ns=$(recorded "$(ask .advice tune eager.emprof | tr -d '"')" advised.emprof)
    ((advised_ns < eager_ns * 2 / 3))
}

it_names_compiles_that_never_paid() {
    same "$(ask '[.unpaid[].method | select(startswith("brief"))] | length' tune --top 0 eager.emprof)" 30
    same "$(ask '.unpaid | length' tune --top 0 eager.emprof)" 30
}

it_says_when_nothing_would_help() {
    em-prof tune default.emprof >out
    has out 'No setting would help'
}

it_needs_one_recording() {
    refused 1 'has no recording' tune story.emprof
    refused 1 'sum of recordings' tune eager.emprof default.emprof
}

check 'tune predicts other settings' it_predicts_other_settings
check 'its advice helps' its_advice_helps
check 'it names compiles that never paid' it_names_compiles_that_never_paid
check 'it says when nothing would help' it_says_when_nothing_would_help
check 'it needs one recording' it_needs_one_recording
finish
