// The grid of tests by targets. Only the rows in view exist as elements, so its size hardly matters.

const ROW_HEIGHT = parseInt(getComputedStyle(document.body).getPropertyValue("--row"));
const SPARE_ROWS = 8;

let shownRows = [];
let shownColumns = [];
let passesFilter = () => true;
// The elements in view, by their place in shownRows.
const drawnRows = new Map();
// The result whose cell is the grid's one Tab stop, and the place of its row. That row is always drawn.
let cursor = null;

const resultAt = (row, column) => row.results.find((result) => result.column === column);
const cellButtons = () => [...$("rows").querySelectorAll("button")];

// A text that loses its start, not its end, if it is too long: similar names usually differ at the end.
const keepingEnd = (text) => element("span", "keeps-end", element("bdi", "", visible(text)));

// The figure that the grid is sorted by, or else the time.
function cellAside({ last, seconds, peak }) {
  if (last.code.kind === "cached") return "cached";
  if (state.order === "memory") return peak && size(peak);
  return (last.reason === undefined || sortsByFigure(state)) && seconds && duration(seconds);
}

function cellElement(result) {
  const cell = Object.assign(element("div"), { role: "gridcell" });
  if (!result) return cell;
  const { last: { code }, reason } = result;
  const made = button(`badge ${code.kind}`, () => select(result), visible(code.name));
  const aside = cellAside(result);
  if (aside && (code.name.length < 8 || sortsByFigure(state))) made.append(element("small", "", aside));
  made.classList.toggle("unmatched", !passesFilter(result));
  cell.append(Object.assign(made, { result, title: visible(reason ?? result.name) }));
  return cell;
}

function titleElement(text) {
  return Object.assign(element("div", "", keepingEnd(text)), { role: "columnheader", title: visible(text) });
}

function rowElement(row, place) {
  const { suite, path } = row.test;
  // The suite, or else the top folder, stays in sight when the rest of the name is cut.
  const folder = suites.length > 1 ? "" : path.slice(0, path.indexOf("/") + 1);
  const start = element("span", "start dim", visible(suites.length > 1 ? `${suite} :: ` : folder));
  const name = element("div", "name", start, keepingEnd(path.slice(folder.length)));
  Object.assign(name, { role: "rowheader", title: name.textContent });
  const made = element("div", "row", name, ...shownColumns.map((column) => cellElement(resultAt(row, column))));
  made.style.top = `${place * ROW_HEIGHT}px`;
  return Object.assign(made, { role: "row", ariaRowIndex: place + 2, place });
}

function drawRows() {
  const { scrollTop, clientHeight } = $("grid");
  const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  const end = Math.min(shownRows.length, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
  const wanted = new Set(cursor ? [cursor.place] : []);
  for (let place = first; place < end; place++) wanted.add(place);
  for (const [place, made] of drawnRows) {
    if (wanted.has(place)) continue;
    made.remove();
    drawnRows.delete(place);
  }
  // From the bottom up, so that each new row can be inserted before the row that follows it.
  let following = null;
  for (const place of [...wanted].sort((a, b) => b - a)) {
    if (!drawnRows.has(place)) {
      drawnRows.set(place, $("rows").insertBefore(rowElement(shownRows[place], place), following));
    }
    following = drawnRows.get(place);
  }
  for (const cell of cellButtons()) {
    cell.tabIndex = cell.result === cursor?.result ? 0 : -1;
    cell.ariaCurrent = String(cell.result === selected);
  }
}

// Scrolls the grid as little as it takes to show a cell clear of the column of names and the row of titles.
function reveal(cell) {
  const grid = $("grid");
  const [view, box] = [grid.getBoundingClientRect(), cell.parentElement.getBoundingClientRect()];
  const row = cell.closest(".row").getBoundingClientRect();
  const corner = $("columns").firstChild.getBoundingClientRect();
  const shift = (start, end, from, to) => Math.min(start - from, Math.max(0, end - to));
  grid.scrollLeft += shift(box.left, box.right, corner.right, view.left + grid.clientWidth);
  grid.scrollTop += shift(row.top, row.bottom, corner.bottom, view.top + grid.clientHeight);
}

// Returns the button of the cursor's new cell.
function moveCursor(result, place) {
  cursor = { result, place };
  drawRows();
  const cell = cellButtons().find((each) => each.result === result);
  reveal(cell);
  drawRows();
  return cell;
}

// The results of the row at `place` that have a cell, from left to right.
const resultsInRow = (place) => shownColumns.map((column) => resultAt(shownRows[place], column)).filter(Boolean);

function revealSelected() {
  const place = shownColumns.includes(selected?.column) ? shownRows.indexOf(selected.row) : -1;
  if (place >= 0) moveCursor(selected, place);
  else drawRows();
}

function chooseColumns(inPlay) {
  if (state.target) return [state.target];
  const columnsOf = (chosen) => new Set(results.filter(chosen).map((result) => result.column));
  const used = columnsOf(inPlay);
  const failed = columnsOf((result) => state.order === "trouble" && result.last.code.kind === "fail");
  return columns.filter((column) => used.has(column)).sort((a, b) => failed.has(b) - failed.has(a));
}

function showGrid() {
  const withExcluded = showsExcluded(state);
  const inPlay = (result) => withExcluded || !result.excluded;
  passesFilter = filterOf(state);
  [shownRows, shownColumns] = [listedRows(passesFilter, state.order), chooseColumns(inPlay)];

  const total = rows.filter((row) => row.results.some(inPlay)).length;
  $("shown").textContent = (shownRows.length < total ? `${number(shownRows.length)} of ` : "") + plural(total, "test");
  $("columns").replaceChildren(...["Test", ...shownColumns].map(titleElement));
  $("grid").style.setProperty("--targets", Math.max(1, shownColumns.length));
  $("grid").classList.toggle("figures", sortsByFigure(state));
  $("grid").ariaRowCount = shownRows.length + 1;
  $("rows").replaceChildren(...(shownRows.length ? [] : [element("p", "dim", "No test matches.")]));
  $("rows").style.height = `${shownRows.length * ROW_HEIGHT}px`;
  drawnRows.clear();
  cursor = null;
  $("grid").scrollTo(0, 0);
  if (shownRows.length) moveCursor(resultsInRow(0).find(passesFilter), 0);
}

// The cell that a key leads to from the cursor, as `[result, place of its row]`, or nothing.
function destination({ key, ctrlKey }) {
  const page = Math.max(1, Math.floor($("grid").clientHeight / ROW_HEIGHT) - 2);
  const ends = ctrlKey ? { Home: -Infinity, End: Infinity } : {};
  const down = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, ...ends }[key];
  const right = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[key];
  const within = (list, place) => Math.max(0, Math.min(list.length - 1, place));
  if (down) {
    const place = within(shownRows, cursor.place + down);
    const from = shownColumns.indexOf(cursor.result.column);
    const distance = ({ column }) => Math.abs(shownColumns.indexOf(column) - from);
    return [resultsInRow(place).sort((a, b) => distance(a) - distance(b))[0], place];
  }
  const row = resultsInRow(cursor.place);
  return right && [row[within(row, row.indexOf(cursor.result) + right)], cursor.place];
}

$("rows").addEventListener("keydown", (event) => {
  // With these held, the arrow keys are the browser's Back and Forward.
  const next = !event.altKey && !event.metaKey && destination(event);
  if (!next) return;
  event.preventDefault();
  moveCursor(...next).focus({ preventScroll: true });
});
$("rows").addEventListener("focusin", ({ target }) => {
  // Scrolling under a pressed mouse button would make the click miss its cell.
  if (target.matches(":focus-visible")) moveCursor(target.result, target.closest(".row").place);
  else cursor = { result: target.result, place: target.closest(".row").place };
});
$("grid").onscroll = drawRows;
new ResizeObserver(drawRows).observe($("grid"));
watch(FILTERS, showGrid);
watch(["test", "nth", "expanded"], revealSelected);
