#!/usr/bin/env bash
. tests/support/script.sh
need "$BUILD/bin/example-queries"

queries_sum_their_rows_and_see_a_new_price() {
    same "$("$BUILD/bin/example-queries")" "below 10: 45
below 100: 4950
below 1000: 499500
below 100, at the new price: 9900"
}

check "queries sum their rows and see a new price" queries_sum_their_rows_and_see_a_new_price
finish
