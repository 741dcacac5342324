#!/usr/bin/env bash
. tests/support/script.sh

# Each call of "hot" is x -> 9x + 11, modulo 1000003.
only_the_hot_function_is_compiled() {
    local result
    result=$(awk 'BEGIN {x = 3; for (i = 0; i < 1e6; i++) x = (9 * x + 11) % 1000003; print x}')
    same "$("$BUILD/bin/example-minimal")" "compiled hot"$'\n'"result $result"
}

it_links_neither_the_tracer_nor_the_agents() {
    local names
    names=$(nm "$BUILD/bin/example-minimal")
    grep -q ' em_manager_create$' <<<"$names"
    fails grep -E ' (em_trace_|em_sampling_|em_observer_load|em_saved_write|emi_agent_|emi_ctf_)' <<<"$names"
}

check "it links neither the tracer nor the agents" it_links_neither_the_tracer_nor_the_agents
check "only the hot function is compiled" only_the_hot_function_is_compiled
finish
