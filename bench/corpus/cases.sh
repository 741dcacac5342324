# shellcheck shell=bash disable=SC2034
# The cases of the corpus.

# Name, rounds that take native code about half a second, program, arguments.
declare -A cases=(
    [duktape-mixed]="40 js bench/workloads/mixed.js"
    [duktape-simulate]="110 js bench/corpus/simulate.js"
    [image]="130 image"
    [json]="135 json"
    [tiles]="70 tiles"
    [font]="130 font"
    [toml]="85 toml"
)
tuned=(duktape-mixed duktape-simulate image json tiles)
held_out=(font toml) # never look at these while tuning
