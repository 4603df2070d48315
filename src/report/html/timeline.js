// Draws each card's leases, and lets the mouse select a test or zoom in on a range of time.

const MARGIN = { left: 58, right: 4, top: 8, bottom: 18 };
// The stylesheet has this many colours for leases that passed.
const HUES = 4;
// The least width and height of a lease that failed or is selected. Any other has one pixel at least.
const LEAST_MARK = 4;
// A drag of fewer pixels than this is a click.
const SHORTEST_DRAG = 6;

// By label. A merge has made the labels of different jobs distinct.
const cards = new Map();
let runEnd = 0;
for (const result of results) {
  for (const attempt of result.attempts) {
    const { lease } = attempt;
    for (const label of lease?.devices ?? []) {
      if (!cards.has(label)) cards.set(label, { label, notes: result.notes, holds: [], blocks: [] });
      const amount = Math.max(lease.reserved, lease.peak ?? 0);
      cards.get(label).holds.push({ result, attempt, amount, from: lease.from, until: lease.until });
      runEnd = Math.max(runEnd, lease.until);
    }
  }
}

// The range of time in view, which is the same for every card.
const span = () => state.zoom ?? [0, runEnd || 1];
const plotWidth = ({ canvas }) => canvas.clientWidth - MARGIN.left - MARGIN.right;

function describeRange([start, end]) {
  const decimals = end - start < 1 ? 4 : 1;
  return `${+start.toFixed(decimals)} s to ${+end.toFixed(decimals)} s`;
}

function drawAxes(pen, card, width, height, colour) {
  const [start, end] = span();
  pen.fillStyle = colour("dim");
  pen.textAlign = "right";
  pen.fillText("0", -6, height);
  for (const share of [0.5, 1]) pen.fillText(card.describe(card.top * share), -6, height * (1 - share));
  const rough = ((end - start) * 60) / width;
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  pen.textAlign = "center";
  for (let n = Math.ceil(start / step); n * step <= end; n++) {
    const x = ((n * step - start) / (end - start)) * width;
    if (x < width - 14) pen.fillText(`${+(n * step).toPrecision(8)} s`, x, height + 11);
  }
  pen.fillStyle = colour("line");
  for (const share of [0, 0.5, 1]) pen.fillRect(0, Math.round(height * share), width, 1);
}

function drawBlocks(pen, blocks, colour) {
  for (const { hold, x, y, width, height } of blocks) {
    const { kind } = hold.attempt.code;
    pen.fillStyle = colour(kind === "pass" ? `hue${hold.hue}` : kind);
    // Only a block that can spare a pixel keeps a gap to its neighbours.
    const [gapBeside, gapAbove] = [width, height].map((length) => (length > 4 ? 1 : 0));
    pen.fillRect(x, y + gapAbove, width - gapBeside, height - gapAbove);
  }
  Object.assign(pen, { strokeStyle: colour("text"), lineWidth: 1.5 });
  for (const { hold, x, y, width, height } of blocks) {
    if (hold.result === selected) pen.strokeRect(x, y, width, height);
  }
}

// Writes each test's file name into the widest of its blocks, if it fits.
function drawNames(pen, blocks, colour) {
  const widest = new Map();
  for (const block of blocks.filter(({ width, height }) => width >= 24 && height >= 12)) {
    if (block.width > (widest.get(block.hold)?.width ?? 0)) widest.set(block.hold, block);
  }
  Object.assign(pen, { fillStyle: colour("panel"), textAlign: "left" });
  for (const { hold, x, y, width, height } of widest.values()) {
    const name = visible(hold.result.path.split("/").at(-1));
    const label = [name, name.replace(/\.\w+$/, "")].find((text) => pen.measureText(text).width < width - 6);
    if (label) pen.fillText(label, x + 4, y + height / 2 + 1);
  }
}

const standsOut = ({ result, attempt }) => attempt.code.kind === "fail" || result === selected;

function drawCard(card) {
  const { canvas } = card;
  const [width, height] = [plotWidth(card), canvas.clientHeight - MARGIN.top - MARGIN.bottom];
  if (width <= 0) return;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const colours = {};
  const colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(MARGIN.left, MARGIN.top);
  Object.assign(pen, { font: `10.5px ${style.fontFamily}`, textBaseline: "middle" });

  // Those that stand out are drawn last, so that no other covers them.
  card.blocks = layOut(card, span(), width).sort((a, b) => standsOut(a.hold) - standsOut(b.hold));
  for (const block of card.blocks) {
    const least = standsOut(block.hold) ? LEAST_MARK : 1;
    block.width = Math.max(least, block.width);
    block.height = Math.max(least, (block.hold.amount / card.top) * height);
    block.y = height - (block.bottom / card.top) * height - block.height;
  }
  drawAxes(pen, card, width, height, colour);
  drawBlocks(pen, card.blocks, colour);
  drawNames(pen, card.blocks, colour);
}

const drawCards = () => cards.forEach(drawCard);

// The position of the mouse in a card's plot.
function pointIn(card, event) {
  const box = card.canvas.getBoundingClientRect();
  return { x: event.clientX - box.left - MARGIN.left, y: event.clientY - box.top - MARGIN.top };
}

// The hold under the mouse, as it is drawn. A block can be one pixel wide, so one that is very near counts too.
function holdAt(card, event) {
  const { x, y } = pointIn(card, event);
  const distance = (it) => Math.max(0, it.y - y, y - it.y - it.height, it.x - x, x - it.x - it.width);
  const near = card.blocks.filter((block) => distance(block) < 2).reverse();
  return near.sort((a, b) => distance(a) - distance(b))[0]?.hold;
}

function describeHold({ result, attempt, from, until }) {
  return `${visible(result.name)}\n${visible(describeLease(attempt.lease))}\nheld for ${duration(until - from)}`;
}

function showTip(event, text) {
  const tip = $("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - 430))}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

// While the mouse button is down: the card, and the event that pressed it.
let press = null;
// The selection before the first click of what may become a double click.
let beforeClick = null;

// The pixels and the times between the press and `event`, or nothing if the two are close enough to be a click.
function dragged(event) {
  const [width, [start, end]] = [plotWidth(press.card), span()];
  const pixels = [press.event, event].map((at) => Math.max(0, Math.min(width, pointIn(press.card, at).x)));
  pixels.sort((a, b) => a - b);
  const times = pixels.map((x) => +(start + (x / width) * (end - start)).toFixed(5));
  return pixels[1] - pixels[0] > SHORTEST_DRAG && times[1] - times[0] >= 1e-4 && { pixels, times };
}

addEventListener("mousemove", (event) => {
  if (!press) return;
  const [range, { band }] = [dragged(event), press.card];
  band.hidden = !range;
  showTip(event, range && describeRange(range.times));
  if (!range) return;
  band.style.left = `${MARGIN.left + range.pixels[0]}px`;
  band.style.width = `${range.pixels[1] - range.pixels[0]}px`;
});

addEventListener("mouseup", (event) => {
  if (!press) return;
  const [range, { card }] = [dragged(event), press];
  press = null;
  card.band.hidden = $("tip").hidden = true;
  if (range) {
    update({ zoom: range.times });
  } else if (event.detail < 2) {
    beforeClick = { test: state.test, nth: state.nth };
    const hold = holdAt(card, event);
    if (hold) select(hold.result);
  } else {
    // A double click zooms out, and takes back the selection that its first click made.
    const amend = state.test !== beforeClick?.test;
    update({ ...beforeClick, zoom: null }, { amend });
  }
});

function listen(card) {
  card.canvas.onmousedown = (event) => {
    if (event.button !== 0) return;
    // Keeps the browser from selecting text.
    event.preventDefault();
    press = { card, event };
  };
  card.canvas.onmouseleave = () => ($("tip").hidden = true);
  card.canvas.onmousemove = (event) => {
    const hold = holdAt(card, event);
    showTip(event, hold && describeHold(hold));
  };
}

// Scrolls the list of cards to one that the selected result held, unless one is in view. A failed attempt's comes first.
function revealCard() {
  const leased = selected?.attempts.filter((attempt) => attempt.lease) ?? [];
  const { lease } = leased.findLast((attempt) => attempt.code.kind === "fail") ?? leased.at(-1) ?? {};
  const view = $("cards").getBoundingClientRect();
  const shift = (box) => Math.min(box.top - view.top, Math.max(0, box.bottom - view.bottom));
  const shifts = (lease?.devices ?? []).map((label) => shift(cards.get(label).box.getBoundingClientRect()));
  $("cards").scrollTop += shifts.sort((a, b) => Math.abs(a) - Math.abs(b))[0] ?? 0;
}

// Sets the card's vertical scale, and returns a caption for it.
function chooseScale(card, total) {
  // A device with no memory of its own, such as a CPU, shows how many tests held it.
  const countsTests = card.holds.every((hold) => hold.amount === 0);
  if (countsTests) card.holds.forEach((hold) => (hold.amount = 1));
  const most = mostHeld(card.holds);
  if (countsTests) {
    Object.assign(card, { top: 2 * Math.ceil(most / 2) || 2, describe: (n) => plural(n, "test") });
    return `at most ${plural(most, "test")} at once`;
  }
  // On a card that stayed nearly empty, its full height would hide the blocks.
  Object.assign(card, { top: most > total / 8 ? Math.max(total, most) : most || total || 1024, describe: size });
  return `at most ${size(most)}${total ? ` of ${size(total)}` : ""} held`;
}

for (const card of [...cards.values()].sort((a, b) => naturalOrder(a.label, b.label))) {
  card.holds.sort((a, b) => a.from - b.from).forEach((hold, place) => (hold.hue = place % HUES));
  const device = about.devices.find((each) => each.label === card.label);
  const caption = dotted(
    card.notes.host !== about.host && card.notes.host,
    device?.name,
    !device?.name.includes(device.arch) && device?.arch,
    chooseScale(card, device?.total_bytes ?? 0),
  );
  card.canvas = Object.assign(element("canvas"), { role: "img" });
  card.canvas.ariaLabel = `${plural(card.holds.length, "lease")} on ${visible(card.label)} over time`;
  card.band = Object.assign(element("div", "band"), { hidden: true });
  const title = element("h3", "", visible(card.label), element("small", "", caption));
  card.box = $("cards").appendChild(element("div", "", title, element("div", "plot", card.canvas, card.band)));
  listen(card);
}
$("memory").hidden = !cards.size;
$("zoom-out").onclick = () => update({ zoom: null });
new ResizeObserver(drawCards).observe($("cards"));
matchMedia("(prefers-color-scheme: dark)").onchange = drawCards;
watch(["job", "host"], () => cards.forEach((card) => (card.box.hidden = !fitsPlace(state, card.notes))));
watch(["test", "nth", "zoom", "job", "host"], drawCards);
watch(["test", "nth", "expanded"], revealCard);
watch(["zoom"], () => {
  $("zoom-out").hidden = !state.zoom;
  $("zoom-out").textContent = `Zoom out of ${describeRange(span())}`;
});
