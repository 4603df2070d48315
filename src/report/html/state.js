// What the user has selected, filtered and zoomed. The address holds all of it, so that links, reloads and Back work.

const ORDERS = ["trouble", "name", "time", "memory"];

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
  const oneOf = (values, part) => values.find((value) => value === address.get(part));
  return {
    // The selected result: its name, and which of the results with that name it is.
    test: address.get("test") ?? "",
    nth: Number(address.get("nth")) || 1,
    search: address.get("search") ?? "",
    target: oneOf(columns, "target") ?? "",
    job: oneOf(jobs, "job") ?? "",
    host: oneOf(hosts, "host") ?? "",
    order: oneOf(ORDERS, "order") ?? ORDERS[0],
    nowhere: address.has("nowhere"),
    // Values that this report lacks are dropped, since no button could turn them off.
    code: address.getAll("code").filter((id) => codes.some((code) => code.id === id)),
    reason: address.getAll("reason").filter((reason) => results.some((result) => result.reason === reason)),
    zoom: zoom?.length === 2 && zoom[0] >= 0 && zoom[1] < 1e9 && zoom[1] - zoom[0] > 1e-5 ? zoom : null,
    expanded: address.has("expanded"),
  };
}

function addressOf({ test, nth, search, target, job, host, order, nowhere, code, reason, zoom, expanded }) {
  const pairs = [
    ["test", test],
    ["nth", nth > 1 && nth],
    ["search", search],
    ["target", target],
    ["job", job],
    ["host", host],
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

// In a narrow window the details lie below the grid.
const revealDetails = () => $("details").scrollIntoView({ block: "nearest" });

function select(result) {
  update(selection(result));
  revealDetails();
}

let selected;
watch(["test", "nth"], () => (selected = resultsNamed(state.test)[state.nth - 1]));
