// A control-flow graph in layers, coloured by heat. A large one shows its hottest blocks.

// Walks depth first, hottest edge first. Gives each block's parent, and the blocks in an order in
// which every edge but a loop's goes forwards.
function walkGraph(blockCount, edges) {
  const out = Array.from({length: blockCount}, () => []);
  for (const edge of [...edges].sort((a, b) => a.count - b.count)) out[edge.from].push(edge.to);
  const parent = new Array(blockCount).fill(undefined), order = [];
  for (let root = 0; root < blockCount; root++) {
    if (parent[root] !== undefined) continue;
    parent[root] = null;
    const finished = [];
    for (const stack = [root]; stack.length;) {
      const block = stack.at(-1), next = out[block].pop();
      if (next === undefined) {
        finished.push(stack.pop());
      } else if (parent[next] === undefined) {
        parent[next] = block;
        stack.push(next);
      }
    }
    order.push(finished.reverse());
  }
  return {parent, order: order.flat()};
}

// Keeps the entry and the hottest blocks. A block that loses every way in gets a `skips` edge from
// its nearest kept ancestor.
function pruneGraph(counts, edges, limit) {
  const {parent, order} = walkGraph(counts.length, edges);
  const hottest = order.filter(block => block).sort((a, b) => counts[b] - counts[a]);
  const kept = new Set([0, ...hottest.slice(0, limit - 1)]);
  const nodes = new Map(order.filter(block => kept.has(block))
    .map((block, place) => [block, {block, place, layer: 0, above: [], below: []}]));
  const links = new Map(), entered = new Set(), ancestor = [];
  for (const edge of edges) {
    if (!kept.has(edge.from) || !kept.has(edge.to)) continue;
    const from = nodes.get(edge.from), to = nodes.get(edge.to), key = `${edge.from} ${edge.to}`;
    links.set(key, {from, to, count: edge.count + (links.get(key)?.count ?? 0)});
    if (from.place < to.place) entered.add(to);
  }
  for (const block of order) {
    const up = parent[block], to = nodes.get(block);
    ancestor[block] = up === null ? null : kept.has(up) ? up : ancestor[up];
    if (to && !entered.has(to) && ancestor[block] !== null)
      links.set(block, {from: nodes.get(ancestor[block]), to, count: 0, skips: true});
  }
  return {nodes: [...nodes.values()], links: [...links.values()]};
}

const BOX = {width: 86, height: 30, pitch: 52, gap: 12, thread: 8};

// Gives each node an x, and each link the `path` of nodes and waypoints from its upper end.
function layOutGraph(nodes, links) {
  for (const link of links)
    link.path = link.from.place < link.to.place ? [link.from, link.to] : [link.to, link.from];
  const spanning = links.filter(link => link.from !== link.to)
    .sort((a, b) => a.path[0].place - b.path[0].place);
  for (const {path: [upper, lower]} of spanning)
    lower.layer = Math.max(lower.layer, upper.layer + 1);
  const layers = [];
  const add = (node, width) => {
    (layers[node.layer] ??= []).push(Object.assign(node, {width, x: 0}));
    return node;
  };
  for (const node of nodes) add(node, BOX.width + BOX.gap);
  for (const link of spanning) {
    const [upper, lower] = link.path;
    link.path = [upper];
    for (let layer = upper.layer + 1; layer < lower.layer; layer++)
      link.path.push(add({layer, above: [], below: []}, BOX.thread));
    link.path.push(lower);
    // Hot paths pull hardest, and so come out straightest.
    const weight = 1 + Math.log1p(link.count);
    for (let i = 1; i < link.path.length; i++) {
      link.path[i].above.push([link.path[i - 1], weight]);
      link.path[i - 1].below.push([link.path[i], weight]);
    }
  }
  for (let sweep = 0; sweep < 9; sweep++)
    for (const layer of sweep % 2 ? [...layers].reverse() : layers)
      settleLayer(layer, sweep % 2 ? "below" : "above");
  const all = layers.flat();
  const left = all.reduce((least, node) => Math.min(least, node.x - node.width / 2), Infinity);
  for (const node of all) node.x += BOX.gap - left;
  const right = all.reduce((most, node) => Math.max(most, node.x + node.width / 2), 0);
  return {width: right + 2 * BOX.gap, height: layers.length * BOX.pitch + BOX.gap};
}

// Moves each node towards its neighbours on one side. Nodes that collide move on as one block.
function settleLayer(layer, side) {
  for (const node of layer) {
    const weight = node[side].reduce((sum, [, each]) => sum + each, 0);
    if (weight) node.x = node[side].reduce((sum, [other, each]) => sum + other.x * each, 0) / weight;
  }
  layer.sort((a, b) => a.x - b.x);
  const runs = [];
  for (const node of layer) {
    let run = {count: 1, width: node.width, left: node.x - node.width / 2};
    while (runs.length && runs.at(-1).left + runs.at(-1).width > run.left) {
      const before = runs.pop(), count = before.count + run.count;
      const left = (before.left * before.count + (run.left - before.width) * run.count) / count;
      run = {count, width: before.width + run.width, left};
    }
    runs.push(run);
  }
  let next = 0;
  for (let {count, left} of runs) {
    for (const node of layer.slice(next, next += count)) {
      node.x = left + node.width / 2;
      left += node.width;
    }
  }
}

const heatColour = heat => heat < 0.5
  ? `color-mix(in oklab, var(--warm) ${200 * heat}%, var(--cold))`
  : `color-mix(in oklab, var(--hot) ${200 * heat - 100}%, var(--warm))`;

const topOf = node => BOX.gap + 4 + node.layer * BOX.pitch;

function drawLink({from, to, count, skips, path}, heatOf) {
  const back = from.place >= to.place, last = path.length - 1;
  // An edge meets a box on the side of where it is going, and a loop's edge further out.
  const meet = (node, other) =>
    node.x + Math.max(-24, Math.min(24, (other.x - node.x) / 4)) + (back ? 14 : 0);
  let x = meet(path[0], path[1]), y = topOf(path[0]) + BOX.height, shape, head;
  if (from === to) {
    [x, y] = [from.x + BOX.width / 2, topOf(from)];
    shape = `M${x} ${y + 23}c14 4 14 -20 0 -16`;
    head = `M${x} ${y + 7}l6 -4v7z`;
  } else {
    shape = `M${x} ${y}`;
    head = `M${x} ${y}l-3.5 6h7z`;
    for (let i = 1; i <= last; i++) {
      const nextX = i === last ? meet(path[i], path[i - 1]) : path[i].x, top = topOf(path[i]);
      shape += `C${x} ${(y + top) / 2} ${nextX} ${(y + top) / 2 - 3} ${nextX} ${top - 3}`;
      [x, y] = [nextX, top + BOX.height];
      if (i < last) shape += `V${y}`;
    }
    if (!back) head = `M${x} ${y - BOX.height}l-3.5 -6h7z`;
  }
  const colour = count ? `color-mix(in oklab, var(--hot) ${100 * heatOf(count)}%, var(--soft))`
                       : "var(--soft)";
  return svg("g", {},
    svg("title", {}, skips ? "through blocks that are not shown"
                           : `block ${from.block} to ${to.block}: ${countText(count)}`),
    svg("path", {d: shape, class: count ? "edge" : skips ? "edge skips" : "edge untaken",
                 style: count ? `stroke: ${colour}; stroke-width: ${1 + 2 * heatOf(count)}` : null}),
    svg("path", {d: head, style: `fill: ${colour}`}));
}

// The blocks of the loop that went round most often. If none did, the hottest block.
function hotLoopOf(nodes, links, counts) {
  const back = links.filter(link => link.count && link.from.place >= link.to.place)
    .sort((a, b) => b.count - a.count)[0];
  if (!back) return {body: [nodes.reduce((a, b) => counts[b.block] > counts[a.block] ? b : a)]};
  const body = new Set([back.to, back.from]);
  for (const {from, to, count} of [...links].sort((a, b) => b.to.place - a.to.place))
    if (count && body.has(to) && from.place >= back.to.place && from.place < to.place) body.add(from);
  return {body: [...body], isLoop: true};
}

// Gives the picture, its size, and the area of its hot loop.
function drawGraph(method, limit) {
  const counts = method.blocks.count, lines = method.blocks.line;
  const edges = method.edges.from
    .map((from, i) => ({from, to: method.edges.to[i], count: method.edges.count[i]}))
    .filter(edge => edge.to !== null);
  const {nodes, links} = pruneGraph(counts, edges, limit);
  const {width, height} = layOutGraph(nodes, links);
  const most = counts.reduce((a, b) => Math.max(a, b), 1), heatOf = count => Math.sqrt(count / most);
  const {body, isLoop} = hotLoopOf(nodes, links, counts), inLoop = new Set(isLoop ? body : []);
  const boxes = nodes.map(node => {
    const count = counts[node.block], line = lines[node.block], top = topOf(node);
    const name = node.block ? "block " + node.block : "entry";
    return svg("g", {class: inLoop.has(node) ? "block in-loop" : "block"},
      svg("title", {}, `${name}${line ? ", line " + line : ""}: ${countText(count)}\n` +
                       (method.source[line] ?? "")),
      svg("rect", {x: node.x - BOX.width / 2, y: top, width: BOX.width, height: BOX.height, rx: 6,
                   style: `fill: ${heatColour(0.9 * heatOf(count))}`}),
      svg("text", {x: node.x, y: top + 12}, line && node.block ? "line " + line : name),
      svg("text", {x: node.x, y: top + 25, "font-weight": 600}, MARKS[method.counts] + shortText(count)));
  });
  const xs = body.map(node => node.x), ys = body.map(topOf);
  const hot = {left: Math.min(...xs) - BOX.width, right: Math.max(...xs) + BOX.width,
               top: Math.min(...ys) - BOX.gap, bottom: Math.max(...ys) + BOX.pitch, x: xs[0]};
  const picture = svg("svg", {viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Blocks and edges"},
                      links.map(link => drawLink(link, heatOf)), boxes);
  return {picture, width, height, hot};
}

// A frame that scrolls and zooms. Call show() once it is on the page.
function makeGraphView(method) {
  const READABLE = 0.8, TALLEST = 420;
  const frame = html("div", {class: "graph", tabindex: 0, "aria-label": "Control-flow graph"});
  let graph, scale = 1;
  const scaleToFit = (width, height) => Math.min(frame.clientWidth / width, TALLEST / height, 1);

  function look(wanted, x, y) {
    scale = Math.min(Math.max(wanted, scaleToFit(graph.width, graph.height)), 3);
    graph.picture.style.width = Math.floor(graph.width * scale) + "px";
    frame.scrollTo(x * scale - frame.clientWidth / 2, y * scale - frame.clientHeight / 2);
  }

  // A loop that is too large to read whole is shown from its head.
  function lookAtLoop() {
    const {left, right, top, bottom, x} = graph.hot, fitting = scaleToFit(right - left, bottom - top);
    if (fitting >= READABLE) look(fitting, (left + right) / 2, (top + bottom) / 2);
    else look(READABLE, x, top + Math.min(bottom - top, TALLEST / READABLE) / 2);
  }

  const zoom = factor => () => look(
    scale * factor, Math.min((frame.scrollLeft + frame.clientWidth / 2) / scale,
                             graph.width - Math.min(frame.clientWidth / scale, graph.width) / 2),
    (frame.scrollTop + frame.clientHeight / 2) / scale);
  return {
    frame,
    buttons: toolButtons(frame, [
      ["Zoom in", ["+", "="], zoom(1.4)], ["Zoom out", ["-"], zoom(1 / 1.4)],
      ["Fit", ["0"], zoom(0)], ["Hot loop", [], lookAtLoop]]),
    show(limit) {
      graph = drawGraph(method, limit);
      frame.replaceChildren(graph.picture);
      lookAtLoop();
    },
  };
}
