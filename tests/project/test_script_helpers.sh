#!/usr/bin/env bash
# The helpers of the test scripts let no failure through.
. tests/support/script.sh

# counts_as LINE BODY: how a script closes whose one case is BODY.
counts_as() {
    local status=1
    [[ $1 != *' 0 failed'* ]] || status=0
    exits "$status" bash -c ". tests/support/script.sh
        crash() { echo right; return 139; }
        body() { $2; }
        check case body
        finish" >"$scratch/output"
    same "$(tail -n 1 "$scratch/output")" "$1"
}

# A function that its script names only once is a case that never runs.
unused_functions() {
    local script name
    for script; do
        while read -r name; do
            (($(grep -ow -- "$name" "$script" | wc -l) > 1)) || echo "$script: $name"
        done < <(sed -nE '/^run_/d; s/^(\w+)\(\) .*/\1/p' "$script")
    done
}

every_case_is_run() {
    printf '%s() {\n}\n' listed forgotten >"$scratch/cases"
    echo 'check it listed' >>"$scratch/cases"
    same "$(unused_functions "$scratch/cases")" "$scratch/cases: forgotten"
    same "$(unused_functions tests/*/test_*.sh)" ""
}

while read -r body; do
    check "fails: $body" counts_as "0 passed, 1 failed, 0 skipped" "$body"
done <<'END'
same "$(crash)" right
same "$(sh -c 'echo right; kill $$')" right
same "$(crash | cat)" right
same "$(false; echo right)" right
same "$(echo "$(crash)")" right
[[ $(crash) == right ]]
local got=$(crash)
diff <(crash) <(echo right)
false; true
fails true
fails crash
fails no-such-program
fails grep word no-such-file
exits 2 false && true; true
END
while read -r body; do
    check "passes: $body" counts_as "1 passed, 0 failed, 0 skipped" "$body"
done <<'END'
same "$(echo right)" right
same "$(exits 139 crash)" right
same "$(grep word /dev/null || :)" ""
got=$(crash) || same $? 139
fails false
END
check "a skip" counts_as "0 passed, 0 failed, 1 skipped" '(need no-such-program)'
check "a script that does not finish" fails bash -c '. tests/support/script.sh; check case false'
check "a case with no command" fails bash -c '. tests/support/script.sh; check case; finish'
check "every case is run" every_case_is_run
finish
