#!/usr/bin/env bash
# Hosts of several kinds: a very small one, one in Rust, and plug-ins that dlopen() loads.
. tests/support/script.sh
consumer=tests/project/consumer
started=$'3 events, own lane\nregister: emitted\nword: '

a_rust_host_tiers_up() {
    need /usr/bin/rustc
    /usr/bin/rustc -D warnings -L "$BUILD/lib" examples/minimal.rs -o "$scratch/minimal"
    same "$(LD_LIBRARY_PATH=$BUILD/lib "$scratch/minimal")" \
        "libem $(grep -oP 'VERSION_STRING "\K[^"]*' include/em/base.h)"$'\ncompiled 5050'
}

# load FLAGS...: builds the plug-in, and runs it.
load() {
    "$CC" -shared -fPIC -Iinclude "$consumer/plugin.c" "$@" -lm -o "$scratch/plugin.so"
    "$CC" "$consumer/loader.c" -o "$scratch/loader"
    LD_LIBRARY_PATH=$BUILD/lib "$scratch/loader" "$scratch/plugin.so"
}

large_thread_locals_load() {
    [[ $(load "$BUILD/lib/libem.a") == "$started"*"needs a lane_offset"* ]]
}

the_lane_word_is_there_for_the_asking() {
    same "$(load -DASKS -DOWN_BYTES=8 "$BUILD/lib/libem.a")" "${started}emitted"
}

the_shared_library_always_has_it() {
    same "$(load -L"$BUILD/lib" -lem)" "${started}emitted"
}

so_does_a_program() {
    "$CC" -Iinclude "$consumer/plugin.c" "$BUILD/lib/libem.a" -lm "$@" -o "$scratch/program"
    same "$("$scratch/program")" "${started}emitted"
}

a_host_that_only_tiers_links_no_more() {
    "$CC" -Iinclude examples/minimal.c "$BUILD/lib/libem.a" -lm "$@" -o "$scratch/minimal"
    "$scratch/minimal" >/dev/null
    nm "$scratch/minimal" | grep -oP ' [Tt] \Kem_\w+' | sort >"$scratch/linked"
    grep -qx em_tick16_trip "$scratch/linked"
    same "$(grep -E "^em_($unwanted)" "$scratch/linked" || :)" ""
}

unwanted='trace|sampl|profiler|saved|emit|inline|access_declare|snapshot_take|value_create|value_trip|edge_create|collector_create'
unwanted+='|method_unload|manager_fork|job_take|settings_load'
check "a host that only tiers" a_host_that_only_tiers_links_no_more
unwanted+='|manager_poll'
check "the same without unused functions" a_host_that_only_tiers_links_no_more -Wl,--gc-sections
check "a Rust host" a_rust_host_tiers_up
check "a plug-in with large thread-locals" large_thread_locals_load
check "a plug-in that asks for the lane's word" the_lane_word_is_there_for_the_asking
check "a plug-in that links libem.so" the_shared_library_always_has_it
check "a program" so_does_a_program
check "a program at a fixed address" so_does_a_program -no-pie
finish
