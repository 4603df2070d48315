// For each card, its leases as blocks: time across, memory up.

const MARGIN = { left: 58, right: 4, top: 8, bottom: 18 };
const HUES = ["#4c6fe0", "#2f93b8", "#35569f", "#2c9a8f", "#3f7fc9"];

const cards = new Map();
let runEnd = 0;
for (const result of results) {
  for (const attempt of result.attempts) {
    const lease = attempt.lease;
    for (const label of lease?.devices ?? []) {
      if (!cards.has(label)) cards.set(label, { label, holds: [], blocks: [] });
      const bytes = Math.max(lease.reserved, lease.peak ?? 0);
      cards.get(label).holds.push({ result, attempt, bytes, from: lease.from, until: lease.until });
      runEnd = Math.max(runEnd, lease.until);
    }
  }
}

// The span of time in view, the same for every card.
let span = [0, runEnd || 1];

function mostHeld(holds) {
  const steps = holds.flatMap((hold) => [[hold.from, hold.bytes], [hold.until, -hold.bytes]]);
  let [held, most] = [0, 0];
  for (const [, change] of steps.sort((a, b) => a[0] - b[0] || a[1] - b[1])) most = Math.max(most, (held += change));
  return most;
}

// Gives `block` the lowest gap that fits among `stack`. If there is none, the others first settle at the bottom.
function stackUp(block, stack, height) {
  let floor = 0;
  for (const other of stack) {
    if (other.bottom - floor >= block.height - 0.01) break;
    floor = other.bottom + other.height;
  }
  if (floor + block.height > height + 0.01) {
    floor = 0;
    stack = stack.map((other) => {
      const bottom = floor;
      floor += other.height;
      return bottom === other.bottom ? other : { ...other, x: block.x, width: 0, bottom };
    });
  }
  return [...stack, { ...block, bottom: floor }].sort((a, b) => a.bottom - b.bottom);
}

// Samples one instant for each column of pixels, so the cost of drawing does not grow with the run.
// A hold is one block, unless it had to move.
function layOut(card, width, height) {
  const blocks = [];
  let [stack, next] = [[], 0];
  for (let x = 0; x < width; x++) {
    const time = span[0] + ((x + 0.5) / width) * (span[1] - span[0]);
    stack = stack.filter((block) => block.hold.until > time);
    while (next < card.holds.length && card.holds[next].from <= time) {
      const hold = card.holds[next++];
      const block = { hold, x, width: 0, height: Math.max(3, (hold.bytes / card.top) * height) };
      if (hold.until > time) stack = stackUp(block, stack, height);
    }
    for (const block of stack) {
      if (block.width++ === 0) blocks.push(block);
    }
  }
  return blocks;
}

function drawAxes(pen, card, width, height, colour) {
  pen.fillStyle = colour("dim");
  pen.textAlign = "right";
  for (const share of [0, 0.5, 1]) pen.fillText(share ? size(card.top * share) : "0", -6, height * (1 - share));
  const rough = ((span[1] - span[0]) * 90) / width;
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  pen.textAlign = "center";
  for (let n = Math.ceil(span[0] / step); n * step <= span[1]; n++) {
    const x = ((n * step - span[0]) / (span[1] - span[0])) * width;
    if (x < width - 14) pen.fillText(`${+(n * step).toPrecision(8)} s`, x, height + 11);
  }
  pen.fillStyle = colour("line");
  for (const share of [0, 0.5, 1]) pen.fillRect(0, Math.round(height * share), width, 1);
}

function drawCard(card) {
  const { canvas } = card;
  const width = canvas.clientWidth - MARGIN.left - MARGIN.right;
  const height = canvas.clientHeight - MARGIN.top - MARGIN.bottom;
  if (width <= 0) return;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(MARGIN.left, MARGIN.top);
  Object.assign(pen, { font: `10.5px ${style.fontFamily}`, textBaseline: "middle" });
  drawAxes(pen, card, width, height, colour);

  card.blocks = layOut(card, width, height);
  const widest = new Map();
  for (const block of card.blocks) {
    const { hold } = block;
    block.y = height - block.bottom - block.height;
    const kind = hold.attempt.code.kind;
    pen.fillStyle = kind === "pass" ? hold.hue : colour(kind);
    pen.fillRect(block.x, block.y + 1, block.width > 3 ? block.width - 1 : block.width, block.height - 1);
    if (hold.result === selected) {
      Object.assign(pen, { strokeStyle: colour("text"), lineWidth: 1.5 });
      pen.strokeRect(block.x, block.y + 1, block.width, block.height - 1);
    }
    if (block.width > (widest.get(hold)?.width ?? 0)) widest.set(hold, block);
  }
  Object.assign(pen, { fillStyle: "#fff", textAlign: "left" });
  for (const { hold, x, y, width, height } of widest.values()) {
    if (height < 12 || width < 24) continue;
    const name = visible(hold.result.path.split("/").at(-1));
    const label = [name, name.replace(/\.\w+$/, "")].find((text) => pen.measureText(text).width < width - 6);
    if (label) pen.fillText(label, x + 4, y + height / 2 + 1);
  }
}

const drawCards = () => cards.forEach(drawCard);

function listen(card) {
  const { canvas } = card;
  const holdAt = (event) => {
    const [x, y] = [event.offsetX - MARGIN.left, event.offsetY - MARGIN.top];
    return card.blocks.find((b) => x >= b.x && x < b.x + b.width && y >= b.y && y < b.y + b.height)?.hold;
  };
  const timeAt = (x) => {
    const share = (x - MARGIN.left) / (canvas.clientWidth - MARGIN.left - MARGIN.right);
    return span[0] + Math.min(1, Math.max(0, share)) * (span[1] - span[0]);
  };
  let pressedAt = null;
  canvas.onmousedown = (event) => (pressedAt = event.offsetX);
  canvas.onmouseup = (event) => {
    const [from, until] = [pressedAt ?? event.offsetX, event.offsetX].sort((a, b) => a - b);
    pressedAt = null;
    if (until - from > 6 && timeAt(until) - timeAt(from) > 1e-4) {
      span = [timeAt(from), timeAt(until)];
      drawCards();
    } else if (holdAt(event)) {
      select(holdAt(event).result);
    }
  };
  canvas.ondblclick = () => {
    span = [0, runEnd || 1];
    drawCards();
  };
  canvas.onmouseleave = () => ($("tip").hidden = true);
  canvas.onmousemove = (event) => {
    const [tip, hold] = [$("tip"), holdAt(event)];
    tip.hidden = !hold;
    if (!hold) return;
    const held = duration(hold.until - hold.from);
    tip.textContent = `${visible(hold.result.name)}\n${describeLease(hold.attempt.lease)}\nheld for ${held}`;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - 430))}px`;
    tip.style.top = `${event.clientY + 16}px`;
  };
}

for (const card of [...cards.values()].sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }))) {
  card.holds.sort((a, b) => a.from - b.from).forEach((hold, place) => (hold.hue = HUES[place % HUES.length]));
  const device = info.devices.find((each) => each.label === card.label);
  const [total, most] = [device?.total_bytes ?? 0, mostHeld(card.holds)];
  // On a card that stayed nearly empty, its full height would hide the blocks.
  card.top = most > total / 8 ? Math.max(total, most) : most || total || 1024;
  const facts = [device?.name, !device?.name.includes(device.arch) && device?.arch, `at most ${size(most)}${total ? ` of ${size(total)}` : ""} held`];
  const caption = element("small", "", visible(facts.filter(Boolean).join(" \u00b7 ")));
  card.canvas = element("canvas");
  card.canvas.setAttribute("aria-label", `${plural(card.holds.length, "lease")} on ${visible(card.label)} over time`);
  $("cards").append(element("div", "", element("h3", "", visible(card.label), caption), card.canvas));
  listen(card);
}
$("memory").hidden = !cards.size;
new ResizeObserver(drawCards).observe($("cards"));
matchMedia("(prefers-color-scheme: dark)").onchange = drawCards;
onSelect.push(drawCards);
