// Places the leases of one card as blocks: time across, memory up, both to scale.
// A hold is one lease on that card: `{ from, until, amount }`.

function mostHeld(holds) {
  const steps = holds.flatMap((hold) => [[hold.from, hold.amount], [hold.until, -hold.amount]]);
  let [held, most] = [0, 0];
  for (const [, change] of steps.sort((a, b) => a[0] - b[0] || a[1] - b[1])) most = Math.max(most, (held += change));
  return most;
}

// The bottom of the lowest gap in `stack` that `amount` fits in.
function lowestGap(stack, amount) {
  let floor = 0;
  for (const other of stack) {
    if (other.bottom - floor >= amount) break;
    floor = other.bottom + other.hold.amount;
  }
  return floor;
}

// Gives `block` the lowest gap that fits in `stack`. If there is none below `top`, the other blocks first move down.
function stackUp(block, stack, top) {
  let floor = lowestGap(stack, block.hold.amount);
  if (floor + block.hold.amount > top) {
    floor = 0;
    stack = stack.map((other) => {
      const bottom = floor;
      floor += other.hold.amount;
      return bottom === other.bottom ? other : { ...other, x: block.x, width: 0, bottom };
    });
  }
  return [...stack, { ...block, bottom: floor }].sort((a, b) => a.bottom - b.bottom || a.hold.amount - b.hold.amount);
}

// The blocks for the time from `start` to `end`, with `x` and `width` in pixels and `bottom` in the holds' unit.
// One instant is sampled for each column of pixels. A hold that lies between two of them gets a block one pixel wide,
// which comes after the others and may cover them. A hold that had to move down has a block for each place.
function layOut({ holds, top }, [start, end], width) {
  const [blocks, brief] = [[], []];
  let [stack, next] = [[], 0];
  const briefBlock = (hold, x) => {
    return { hold, x, width: 1, bottom: Math.min(lowestGap(stack, hold.amount), top - hold.amount) };
  };
  for (let x = 0; x < width; x++) {
    const time = x + 1 < width ? start + ((x + 0.5) / width) * (end - start) : end - (end - start) * 1e-9;
    stack = stack.filter((block) => block.hold.until > time);
    while (next < holds.length && holds[next].from <= time) {
      const hold = holds[next++];
      if (hold.until > time) stack = stackUp({ hold, x, width: 0 }, stack, top);
      else if (hold.until >= start) brief.push(briefBlock(hold, x));
    }
    for (const block of stack) {
      if (block.width++ === 0) blocks.push(block);
    }
  }
  for (; next < holds.length && holds[next].from <= end; next++) brief.push(briefBlock(holds[next], width - 1));
  return [...blocks, ...brief];
}
