#!/usr/bin/env bash
# Folders depend one way, and the check of that notices when they do not.
. tests/support/script.sh

checker=$PWD/scripts/check-layers.sh

# notices FILE LINE: a tree of just that file is refused.
notices() {
    cd "$(mktemp -d -p "$scratch")"
    mkdir -p "${1%/*}"
    echo "$2" >"$1"
    fails "$checker" >said
    grep -F "$1 uses" said
}

# A part is a file with its header, or a subfolder.
notices_a_circle() {
    cd "$(mktemp -d -p "$scratch")"
    mkdir -p em/policy
    echo '#include "em/policy/fit.h"' >em/queue.c
    echo '#include "em/job.h"' >em/policy/default.c
    "$checker"
    echo '#include "em/queue.h"' >em/job.c
    fails "$checker" >said
    grep -x 'a circle:' said
}

notices_a_shared_field() {
    cd "$(mktemp -d -p "$scratch")"
    mkdir em
    echo 'manager->queue->count++;' >em/a.c
    echo 'if (manager->queue->count == 0) manager->queue->other = 1;' >em/b.c
    "$checker"
    echo 'emi_manager_of(method)->queue->count = 0;' >>em/b.c
    fails "$checker" >said
    grep -F 'manager->queue->count' said
}

notices_upward_call() {
    cd "$scratch"
    mkdir -p base em obj/base obj/em
    echo 'void emi_high(void); void emi_low(void) { emi_high(); }' >base/low.c
    echo 'void emi_high(void) {}' >em/high.c
    "$CC" -c base/low.c -o obj/base/low.o
    "$CC" -c em/high.c -o obj/em/high.o
    "$checker"
    fails "$checker" .
}

check "the tree" "$checker" "$BUILD"
check "upward include" notices collectors/a.c '#include "em/manager.h"'
check "core includes the LLVM binding" notices jit_iface/a.c '#include "jit_iface/llvm/a.h"'
check "tool includes a private header" notices tools/a/a.c '#include "collectors/store.h"'
check "example includes a private header" notices examples/a.c '#include "base/alloc.h"'
check "manager includes the collectors' insides" notices em/a.c '#include "collectors/saved/saved.h"'
check "so does their interface" notices collectors/bare.h '#include "collectors/cells.h"'
check "a circle inside a folder" notices_a_circle
check "two files write one field" notices_a_shared_field
check "upward call" notices_upward_call
finish
