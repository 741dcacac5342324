// Uses a report as a person would, through its elements. Each test gives "ok" or throws.

const all = selector => [...document.querySelectorAll(selector)];
const texts = selector => all(selector).map(element => element.textContent);
const firstColumn = () => all("#list-rows .row > :first-child .name").map(cell => cell.title);
const click = (selector, text) => all(selector).find(each => each.textContent === text).click();

function expect(got, wanted) {
  if (JSON.stringify(got) !== JSON.stringify(wanted))
    throw new Error(`got ${JSON.stringify(got)}, wanted ${JSON.stringify(wanted)}`);
}

async function shown(name) {
  for (let waits = 0; texts("#details h2")[0] !== name; waits++) {
    if (waits > 3000) expect(texts("#details h2"), [name]);
    await new Promise(resume => setTimeout(resume, 10));
  }
}

function type(text) {
  byId("search").value = text;
  byId("search").dispatchEvent(new Event("input"));
}

async function testStory() {
  await shown("dispatch");
  expect(firstColumn(), ["dispatch", "parse", "unstable", "parse_asm", "cold", "unused"]);
  expect(texts(".site:first-child .value"), ["75.0%op_add", "25.0%op_mul"]);
  expect(texts(".graph .block text:last-child").sort(), ["10", "10", "1K", "90", "900", "990"]);
  expect(all(".graph .edge").length, 7);
  const boxes = all(".graph rect"), places = boxes.map(box => box.getBoundingClientRect());
  expect(new Set(boxes.map(box => getComputedStyle(box).fill)).size, 5);
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  expect(places.some(a => places.some(b => a !== b && overlap(a, b))), false);

  click("#list-head button", "Entries");
  expect(firstColumn()[0], "parse");
  click("#list-head button", "Entries");
  expect(firstColumn()[0], "unused");
  type("UNST");
  expect(firstColumn(), ["unstable"]);
  all("#list-rows .row")[0].click();
  await shown("unstable");
  expect(texts(".history .tag"), ["failed", "compiled", "deoptimised"]);

  type("");
  click("[role=tab]", "Value sites");
  expect(texts("#list-rows .tag").at(-1), "megamorphic");
  all("#list-rows .row")[1].click();
  await shown("parse");
  expect(texts(".site.picked .value"), ["100.0%Token"]);

  // Of the run's 10 ms, the compile of `dispatch` took the second and third.
  const canvas = byId("timeline"), frame = canvas.getBoundingClientRect();
  const x = 60 + 0.2 * (frame.width - 76), y = 7;
  expect(canvas.getContext("2d").getImageData(x + 8, y, 1, 1).data[3], 255);
  const pointer = {clientX: frame.left + x, clientY: frame.top + y};
  canvas.dispatchEvent(new PointerEvent("pointermove", pointer));
  expect(byId("tip").textContent, "dispatch\ncompiled at 3 ms, after 2 ms");
  canvas.dispatchEvent(new PointerEvent("pointerup", pointer));
  await shown("dispatch");
  testLanes();
  return "ok";
}

function testLanes() {
  // Each is method, kind, tier, end and duration.
  const events = [0, 0, 1, 10, 10, 1, 0, 1, 12, 7, 2, 0, 1, 20, 9, 3, 0, 2, 9, 9];
  const {laneOf, laneCount, busy} = assignLanes(events);
  expect([busy, laneCount, ...[0, 5, 10, 15].map(laneOf)], [20, 3, 1, 2, 1, 0]);
}

async function testHostile() {
  const scripts = all("script").length;
  for (const method of methods) {
    await choose(method);
    expect(texts("#details h2"), [method.name]);
  }
  type("onerror img");
  expect(firstColumn(), ["<img src=x onerror=\"document.title='pwned'\">"]);
  click("[role=tab]", "Value sites");
  expect([methods.length, all("script").length, all("img").length], [23, scripts, 0]);
  expect(document.title, "hostile.emprof · em-prof");
  return "ok";
}

async function testMany(count) {
  await shown(methods[0].name);
  expect(methods.length, count);
  expect(all("body *:not(script)").length < 2000, true);
  byId("list").scrollTop = byId("list").scrollHeight;
  byId("list").dispatchEvent(new Event("scroll"));
  expect(firstColumn().at(-1), methods.at(-1).name);
  all("#list-rows .row").at(-1).click();
  await shown(methods.at(-1).name);
  type("_" + (count - 1));
  expect(firstColumn().length, 1);
  return "ok";
}

async function testEmpty() {
  expect([texts("#details"), byId("compiles").hidden], [["The profile has no methods."], true]);
  return "ok";
}
