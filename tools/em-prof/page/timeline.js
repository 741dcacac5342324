// The timeline of compiles, on a canvas, as there may be a million of them.

const METHOD = 0, KIND = 1, TIER = 2, END = 3, DURATION = 4, FIELDS = 5;

// Gives each tier a few lanes, the highest tier first, so that compiles that overlap are side by side.
function assignLanes(events) {
  const MOST = 5, byTier = [], tiers = [], lanes = new Uint16Array(events.length / FIELDS);
  const startOf = i => events[i + END] - events[i + DURATION];
  let count = 0;
  const inOrder = Array.from(lanes, (_, place) => place * FIELDS)
    .sort((a, b) => startOf(a) - startOf(b));
  for (const i of inOrder) (byTier[events[i + TIER]] ??= []).push(i);
  for (let tier = byTier.length - 1; tier >= 0; tier--) {
    if (!byTier[tier]) continue;
    const ends = [];
    for (const i of byTier[tier]) {
      let lane = ends.findIndex(end => end <= startOf(i) + 1); // times were rounded down
      if (lane < 0) lane = ends.length < MOST ? ends.length : ends.indexOf(Math.min(...ends));
      ends[lane] = Math.max(ends[lane] ?? 0, events[i + END]);
      lanes[i / FIELDS] = count + lane;
    }
    tiers.push({tier, first: count});
    count += ends.length;
  }
  return {tiers, inOrder, laneCount: count, laneOf: i => lanes[i / FIELDS]};
}

// `events` has five numbers each: method, kind, tier, end and duration, in microseconds.
function makeTimeline(events, durationNs, nameOf, choose) {
  const KINDS = ["compiled", "loop", "failed", "deoptimised"];
  const LEFT = 60, RIGHT = 16, LANE = 12, AXIS = 24, SHORTEST = 10;
  const canvas = byId("timeline"), tip = byId("tip"), pen = canvas.getContext("2d");
  const {tiers, inOrder, laneCount, laneOf} = assignLanes(events), kinds = new Set();
  let whole = Math.max(durationNs / 1000, 1);
  for (let i = 0; i < events.length; i += FIELDS) {
    kinds.add(KINDS[events[i + KIND]]);
    whole = Math.max(whole, events[i + END]);
  }
  for (const kind of KINDS) byId(kind + "-key").hidden = !kinds.has(kind);
  let from = 0, to = whole, chosen = -1, stepped = -1, drag = null, width = 0;
  const xOf = time => LEFT + (time - from) / (to - from) * (width - LEFT - RIGHT);
  const timeAt = x => from + (x - LEFT) / (width - LEFT - RIGHT) * (to - from);

  function drawAxis(colour) {
    const rough = (to - from) / (width / 110), power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
    const [scale, unit] = to >= 1e6 ? [1e6, "s"] : [1e3, "ms"];
    pen.textAlign = "center";
    for (let n = Math.ceil(from / step); n * step <= to; n++) {
      const x = Math.round(xOf(n * step));
      pen.fillStyle = colour("line");
      pen.fillRect(x, 0, 1, laneCount * LANE + 3);
      pen.fillStyle = colour("soft");
      pen.fillText(`${Number((n * step / scale).toPrecision(9))} ${unit}`, Math.min(x, width - 28),
                   laneCount * LANE + 16);
    }
    pen.textAlign = "left";
    for (const {tier, first} of tiers) pen.fillText("tier " + tier, 14, first * LANE + 10);
  }

  function draw() {
    const height = laneCount * LANE + AXIS, style = getComputedStyle(canvas);
    const colour = name => style.getPropertyValue("--" + name);
    width = canvas.clientWidth;
    if (width <= LEFT + RIGHT) return;
    canvas.style.height = height + "px";
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px " + style.fontFamily;
    drawAxis(colour);
    // Later passes are the rarer marks, which must stay visible.
    [...KINDS, "chosen"].forEach((name, kind) => {
      const marked = new Uint8Array(laneCount * width);
      pen.fillStyle = colour(name);
      for (let i = 0; i < events.length; i += FIELDS) {
        if (name === "chosen" ? events[i + METHOD] !== chosen : events[i + KIND] !== kind) continue;
        const end = events[i + END], start = end - events[i + DURATION];
        if (end < from || start > to) continue;
        const left = xOf(Math.max(start, from)), length = xOf(Math.min(end, to)) - left;
        const lane = laneOf(i), pixel = lane * width + Math.floor(left);
        if (length < 2 && marked[pixel]) continue;
        marked[pixel] = 1;
        pen.fillRect(left, lane * LANE + 1, Math.max(length - 1, kind ? 2 : 1), LANE - 2);
      }
    });
    if (drag) {
      pen.globalAlpha = 0.15;
      pen.fillRect(drag.start, 0, drag.end - drag.start, height - AXIS);
    }
  }

  function nearest({offsetX: x, offsetY: y}) {
    const lane = Math.floor(y / LANE);
    let best = -1, least = 4;
    for (let i = 0; i < events.length; i += FIELDS) {
      if (laneOf(i) !== lane) continue;
      const end = events[i + END];
      const distance = Math.max(xOf(end - events[i + DURATION]) - x, x - xOf(end));
      if (distance < least) [best, least] = [i, distance];
    }
    return best;
  }

  function show(middle, span) {
    span = Math.min(Math.max(span, SHORTEST), whole);
    from = Math.min(Math.max(middle - span / 2, 0), whole - span);
    to = from + span;
    draw();
  }

  function describe(i, x, y) {
    const what = ["compiled", "loop compiled", "failed", "deoptimised"][events[i + KIND]];
    tip.hidden = false;
    tip.textContent = `${nameOf(events[i + METHOD])}\n${what} at ` +
      timeText(events[i + END] * 1000) +
      (events[i + DURATION] ? `, after ${timeText(events[i + DURATION] * 1000)}` : "");
    tip.style.left = Math.min(x + 12, innerWidth - tip.offsetWidth - 8) + "px";
    tip.style.top = y + 16 + "px";
  }

  const zoom = factor => () => show((from + to) / 2, (to - from) * factor);
  byId("timeline-tools").append(...toolButtons(canvas, [
    ["Zoom in", ["+", "="], zoom(1 / 2)], ["Zoom out", ["-"], zoom(2)],
    ["Whole run", ["0"], zoom(Infinity)]]));
  canvas.onkeydown = event => {
    const by = {ArrowRight: 1, ArrowLeft: -1}[event.key], i = inOrder[stepped + by];
    if (i === undefined) return;
    event.preventDefault();
    stepped += by;
    const end = events[i + END], frame = canvas.getBoundingClientRect();
    if (end < from || end > to) show(end, to - from);
    choose(events[i + METHOD]);
    describe(i, frame.left + xOf(end), frame.top + (laneOf(i) + 1) * LANE);
  };

  const inside = x => Math.min(Math.max(x, LEFT), width - RIGHT);
  canvas.onpointerdown = event => {
    drag = {start: inside(event.offsetX), end: inside(event.offsetX)};
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    const i = drag ? -1 : nearest(event);
    tip.hidden = i < 0;
    if (drag) {
      drag.end = inside(event.offsetX);
      draw();
    } else if (i >= 0) {
      describe(i, event.clientX, event.clientY);
    }
  };
  canvas.onpointerup = event => {
    const ends = drag ? [drag.start, drag.end].sort((a, b) => a - b) : [0, 0];
    drag = null;
    if (ends[1] - ends[0] <= 4) {
      const i = nearest(event);
      if (i >= 0) choose(events[i + METHOD]);
    } else if (to - from > SHORTEST) {
      [from, to] = ends.map(timeAt);
    }
    draw();
  };
  canvas.onpointerleave = canvas.onpointercancel = canvas.onblur = () => {
    tip.hidden = true;
    drag = null;
  };
  byId("compiles").hidden = !events.length;
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
  draw();

  return {
    range: () => [from, to],
    mark(method) {
      chosen = method;
      draw();
    },
  };
}
