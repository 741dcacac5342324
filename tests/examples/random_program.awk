# Prints a random program for the example VM: awk -v seed=N -f random_program.awk
# Types, branches and call targets change part of the way through, so that guards fail.

# Each awk has a rand() of its own, and the programs should not depend on which is installed.
function pick(n) {
    seed = seed * 48271 % 2147483647
    return int(seed / 7) % n
}

function leaf() { return pick(4) ? substr("xyz", 1 + pick(3), 1) : pick(200) - 100 }

# Function number `self` calls only earlier ones, directly or through its parameter g.
function expression(depth, self,    choice, d, counter) {
    d = depth - 1
    choice = depth > 0 ? pick(12) : -1
    if (choice < 0)
        return leaf()
    if (choice < 5)
        return "(" substr("+-*<=", choice + 1, 1) " " expression(d, self) " " expression(d, self) ")"
    if (choice == 5)
        return "(if " expression(d, self) " " expression(d, self) " " expression(d, self) ")"
    if (choice == 6)
        return "(if (< x " pick(400) ") " expression(d, self) " " expression(d, self) ")"
    if (choice == 7)
        return "(do (set z " expression(d, self) ") " expression(d, self) ")"
    if (choice == 8) {
        counter = "i" depth
        return "(let (" counter " " pick(4) ") (while (< 0 " counter ") (set z " \
            expression(d - 1, self) ") (set " counter " (- " counter " 1))) z)"
    }
    if (choice == 9 || self == 0)
        return "(g " expression(d, self) ")"
    return "(f" pick(self) " " leaf() " " expression(d, self) " g)"
}

BEGIN {
    print "(def same (x) x) (def twice (x) (+ x x)) (def half (x) (* x 0.5))"
    for (i = 0; i < 5; i++)
        print "(def f" i " (x y g) (let (z 1) " expression(1 + pick(3), i) "))"
    print "(def main () (let (n 0 y 3 g same) (while (< n 500)"
    print "  (if (= n " 100 + pick(400) ") (set y 0.25))"
    print "  (if (= n " 100 + pick(400) ") (set g half))"
    print "  (if (= n " 100 + pick(400) ") (set g twice))"
    for (i = 2; i < 5; i++)
        print "  (print (f" i " n y g))"
    print "  (set n (+ n 1)))))"
}
