// The grid of tests by targets, and its filters. Only the rows in view exist as elements.

const ROW_HEIGHT = parseInt(getComputedStyle(document.body).getPropertyValue("--row"));
const SPARE_ROWS = 8;
const MOST_REASONS = 200;
const ORDERS = {
  trouble: (a, b) => a.rank - b.rank,
  name: () => 0,
  time: (a, b) => b.seconds - a.seconds,
};

const filter = { codes: new Set(), reasons: new Set(), terms: [], column: undefined };
let shownRows = [];
// The elements in view, by their place in shownRows. They are kept while scrolling, and with them the focus.
const drawn = new Map();

function matches(result) {
  const { last } = result;
  if (filter.codes.size && !filter.codes.has(last.code)) return false;
  if (filter.reasons.size && !filter.reasons.has(last.reason)) return false;
  if (filter.column !== undefined && filter.column !== result.column) return false;
  return filter.terms.every((term) => {
    result.text ??= [result.name, last.reason, ...result.attempts.map((each) => each.log)].join("\n").toLowerCase();
    return result.text.includes(term);
  });
}

function cellElement(result) {
  const cell = element("div");
  cell.role = "cell";
  if (!result) return cell;
  const { code, reason, seconds } = result.last;
  const button = element("button", `badge ${code.kind}`, visible(code.name));
  if (reason === undefined && seconds && code.name.length < 8) button.append(element("small", "", duration(seconds)));
  button.title = visible(reason ?? result.name);
  button.classList.toggle("unmatched", !matches(result));
  button.ariaCurrent = String(result === selected);
  button.result = result;
  button.onclick = () => select(result);
  cell.append(button);
  return cell;
}

function rowElement(row, place) {
  const name = element("div", "name", visible(row.path));
  if (suites.length > 1) name.prepend(element("span", "dim", `${visible(row.suite)} :: `));
  Object.assign(name, { role: "rowheader", title: name.textContent });
  const made = element("div", "row", name, ...columns.map((_, column) => cellElement(row.cells[column])));
  made.role = "row";
  made.style.top = `${place * ROW_HEIGHT}px`;
  return made;
}

function drawRows() {
  const { scrollTop, clientHeight } = $("grid");
  const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  const end = Math.min(shownRows.length, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
  for (const [place, made] of drawn) {
    if (place < first || place >= end) {
      made.remove();
      drawn.delete(place);
    }
  }
  // Backwards, so that each new row goes before its successor and Tab follows the order seen.
  for (let place = end - 1; place >= first; place--) {
    if (!drawn.has(place)) {
      drawn.set(place, $("rows").insertBefore(rowElement(shownRows[place], place), drawn.get(place + 1) ?? null));
    }
  }
}

function applyFilters() {
  filter.terms = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  filter.column = columns[$("target").selectedIndex - 1];
  const nowhere = $("nowhere").checked;
  shownRows = rows.filter((row) => !(nowhere && row.ran) && row.cells.some(matches)).sort(ORDERS[$("order").value]);
  const part = shownRows.length < rows.length ? `${number(shownRows.length)} of ` : "";
  $("shown").textContent = part + plural(rows.length, "test");
  drawn.clear();
  $("rows").replaceChildren(...(shownRows.length ? [] : [element("p", "dim", "No test matches.")]));
  $("rows").style.height = `${shownRows.length * ROW_HEIGHT}px`;
  $("grid").scrollTop = 0;
  drawRows();
}

// A button that puts `value` into the set `chosen`, and takes it out again.
function toggle(chosen, value, className, ...children) {
  const button = element("button", className, ...children);
  button.ariaPressed = "false";
  button.onclick = () => {
    if (!chosen.delete(value)) chosen.add(value);
    button.ariaPressed = String(chosen.has(value));
    applyFilters();
  };
  return button;
}

function showCodes() {
  for (const code of codes.filter((each) => each.count).sort((a, b) => a.rank - b.rank || b.count - a.count)) {
    $("codes").append(toggle(filter.codes, code, code.kind, element("b", "", number(code.count)), visible(code.label)));
    $("proportions").appendChild(element("div", code.kind)).style.flexGrow = code.count;
  }
}

function showReasons() {
  const groups = new Map();
  for (const { last: { reason, code } } of results) {
    if (reason === undefined) continue;
    if (!groups.has(reason)) groups.set(reason, { reason, code, count: 0 });
    groups.get(reason).count++;
  }
  const largest = [...groups.values()].sort((a, b) => b.count - a.count).slice(0, MOST_REASONS);
  for (const { reason, code, count } of largest) {
    $("reasons").append(toggle(filter.reasons, reason, code.kind, element("span", "badge", number(count)), visible(reason)));
  }
  if (groups.size > largest.length) {
    $("reasons").append(element("p", "dim", `And ${plural(groups.size - largest.length, "more reason")}, which the search finds.`));
  }
  $("why").hidden = !groups.size;
}

$("grid").style.setProperty("--targets", Math.max(1, columns.length));
for (const title of ["Test", ...columns].map((text) => visible(text))) {
  $("columns").append(Object.assign(element("div", "", title), { role: "columnheader", title }));
}
for (const column of columns) $("target").append(element("option", "", visible(column)));
for (const id of ["search", "target", "order", "nowhere"]) $(id).oninput = applyFilters;
$("grid").onscroll = drawRows;
new ResizeObserver(drawRows).observe($("grid"));
onSelect.push(() => {
  for (const button of $("rows").querySelectorAll("button")) button.ariaCurrent = String(button.result === selected);
});

showCodes();
showReasons();
applyFilters();
select(results.find((result) => result.last.code.kind === "fail") ?? null);
