// What the user has selected, filtered and zoomed. The address holds all of it, so that links, reloads and Back work.

const ORDERS = ["trouble", "name", "time"];
const firstFailure = results.find((result) => result.last.code.kind === "fail");

let state = {};
const listeners = [];

// Calls `redraw` whenever one of these parts of the state changes.
function watch(parts, redraw) {
  listeners.push({ parts, redraw });
}

function show(next) {
  const previous = state;
  state = next;
  const changed = (part) => JSON.stringify(previous[part]) !== JSON.stringify(next[part]);
  for (const { parts, redraw } of listeners) {
    if (parts.some(changed)) redraw();
  }
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const zoom = address.get("zoom")?.split("~").map(Number);
  return {
    // The selected result: its name, and which of the results with that name it is.
    test: address.get("test") ?? firstFailure?.name ?? "",
    nth: Number(address.get("nth")) || (address.has("test") ? 1 : selection(firstFailure).nth),
    search: address.get("search") ?? "",
    target: columns.includes(address.get("target")) ? address.get("target") : "",
    order: ORDERS.includes(address.get("order")) ? address.get("order") : ORDERS[0],
    nowhere: address.has("nowhere"),
    // Values that this report lacks are dropped, since no button could turn them off.
    code: address.getAll("code").filter((id) => codes.some((code) => code.id === id)),
    reason: address.getAll("reason").filter((reason) => results.some((result) => result.reason === reason)),
    zoom: zoom?.length === 2 && zoom[0] >= 0 && zoom[1] < 1e9 && zoom[1] - zoom[0] > 1e-5 ? zoom : null,
    expanded: address.has("expanded"),
  };
}

function addressOf({ test, nth, search, target, order, nowhere, code, reason, zoom, expanded }) {
  const pairs = [
    ["test", test],
    ["nth", nth > 1 && nth],
    ["search", search],
    ["target", target],
    ["order", order !== ORDERS[0] && order],
    ["nowhere", nowhere && 1],
    ...code.map((id) => ["code", id]),
    ...reason.map((text) => ["reason", text]),
    ["zoom", zoom?.join("~")],
    ["expanded", expanded && 1],
  ];
  return `#${new URLSearchParams(pairs.filter((pair) => pair[1]))}`;
}

// Changes part of the state. Back undoes the change, unless it is to `amend` the change before it.
function update(changes, { amend = false } = {}) {
  show({ ...state, ...changes });
  const address = addressOf(state);
  if (address !== location.hash) history[amend ? "replaceState" : "pushState"](null, "", address);
}

// The part of the state that selects `result`.
function selection(result) {
  return { test: result?.name ?? "", nth: result ? resultsNamed(result.name).indexOf(result) + 1 : 1 };
}

const select = (result) => update(selection(result));

let selected;
watch(["test", "nth"], () => (selected = resultsNamed(state.test)[state.nth - 1]));

// This script comes before those that watch the state, so the first drawing waits until all have run.
for (const event of ["DOMContentLoaded", "popstate"]) addEventListener(event, () => show(readAddress()));
