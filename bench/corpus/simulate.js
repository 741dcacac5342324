// Floating point, typed arrays, prototypes, closures and exceptions, ROUNDS times over.
function Body(i) {
    this.x = Math.cos(i) * (i + 1);
    this.y = Math.sin(i) * (i + 1);
    this.vx = this.vy = 0;
}
Body.prototype.pull = function (other) {
    var dx = other.x - this.x, dy = other.y - this.y, d = Math.sqrt(dx * dx + dy * dy) + 0.1;
    this.vx += dx / (d * d * d);
    this.vy += dy / (d * d * d);
};

function orbit(count, steps) {
    var bodies = [], i, j;
    for (i = 0; i < count; i++) bodies.push(new Body(i));
    while (steps--) {
        for (i = 0; i < count; i++) for (j = 0; j < count; j++) bodies[i].pull(bodies[j]);
        bodies.forEach(function (body) { body.x += body.vx / 100; body.y += body.vy / 100; });
    }
    return Math.floor(Math.abs(bodies[0].x) * 1000);
}

function primes(limit) {
    var composite = new Uint8Array(limit), found = 0;
    for (var i = 2; i < limit; i++) {
        if (composite[i]) continue;
        found++;
        for (var j = i * i; j < limit; j += i) composite[j] = 1;
    }
    return found;
}

function tree(depth) {
    if (depth === 0) return function () { return 1; };
    var left = tree(depth - 1), right = tree(depth - 1);
    return function () {
        try {
            if (depth === 2) throw left();
            return left() + right();
        } catch (thrown) {
            return thrown;
        }
    };
}

var checksum = 0;
for (var round = 0; round < ROUNDS; round++) {
    checksum = (checksum * 31 + orbit(16, 20) + primes(15000 + round % 7) + tree(8)()) % 1000003;
    if (!lap(checksum)) break;
}
print(checksum);
