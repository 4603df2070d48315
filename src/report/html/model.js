// The run as objects, and the helpers that every part of the page uses.
"use strict";

const $ = (id) => document.getElementById(id);

// Strings become text nodes, so they are never read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

// Shows control characters as their symbols, and replaces those that reorder text, which could disguise a name.
function visible(text, controls = /[\0-\x1f]/g) {
  return text
    .replace(controls, (c) => String.fromCharCode(0x2400 + c.charCodeAt(0)))
    .replace(/[\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

const number = (n) => n.toLocaleString("en-US");
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
// Joins with dots the facts that are known.
const dotted = (...facts) => visible(facts.filter(Boolean).join(" \u00b7 "));
const naturalOrder = (a, b) => a.localeCompare(b, "en", { numeric: true });

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(bytes || 1) / 10));
  // A tie goes to the even digit, as it does in the logs that are shown beside this figure.
  const tenths = (bytes * 10) / 1024 ** power;
  return `${(tenths % 2 === 0.5 ? Math.floor(tenths) : Math.round(tenths)) / 10} ${units[power]}`;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function describeLease(lease) {
  return [
    `${size(lease.reserved)} reserved on ${lease.devices.join(", ")}`,
    `from ${+lease.from.toFixed(3)} s into the run`,
    lease.peak !== null && `peak ${size(lease.peak)}`,
    lease.free !== null && `${size(lease.free)} free at the start`,
  ].filter(Boolean).join(", ");
}

// The kinds of result code, those that most need attention first.
const KINDS = ["fail", "flaky", "skipped", "pass", "cached", "unsupported", "excluded"];

// `mod.rs` writes this.
const stored = JSON.parse($("run").textContent);
const { about } = stored;
const { words, codes } = about;
for (const code of codes) Object.assign(code, { rank: KINDS.indexOf(code.kind), count: 0 });

// Many results share one set of notes. The first set is the empty one.
const noteSets = about.notes.map((pairs) => {
  const all = (name) => pairs.filter((pair) => pair[0] === name).map((pair) => pair[1]);
  return {
    remark: all("remark")[0],
    rule: all("rule")[0],
    job: all("job")[0] ?? about.job,
    host: all("host")[0] ?? about.host,
    labels: all("label"),
    culprits: all("culprit"),
    stopped: all("stopped").length > 0,
    partOf: all("part of")[0],
    searchText: pairs.filter((pair) => pair[0] !== "part of").map((pair) => pair.join(":")).join("\n"),
  };
});

function readLease([devices, from, until, reserved, peak, free]) {
  return { devices: devices.map((device) => words[device]), from, until, reserved, peak, free };
}

function readAttempt([code, millis, { reason, log, at, seed, lease } = {}]) {
  return {
    code: codes[code],
    seconds: millis / 1000,
    reason: reason && words[reason[0]],
    line: reason?.[1],
    log,
    at,
    seed,
    lease: lease && readLease(lease),
  };
}

// Why a test did not run, followed by its rule's reason unless the text already has that.
const withRule = (why, rule) => (why === undefined || !rule || why.includes(rule) ? why : `${why} (${rule})`);

// In the order of their names.
const results = stored.results.map(([suite, path, column, target, listed, noteSet = 0]) => {
  const attempts = listed.map(readAttempt);
  const [last, notes] = [attempts.at(-1), noteSets[noteSet]];
  last.code.count++;
  return {
    suite: words[suite],
    path,
    name: `${words[suite]} :: ${path}${target === null ? "" : ` [${words[target]}]`}`,
    column: words[column],
    attempts,
    last,
    notes,
    // Of all its attempts.
    seconds: attempts.reduce((sum, attempt) => sum + attempt.seconds, 0),
    peak: attempts.reduce((most, attempt) => Math.max(most, attempt.lease?.peak ?? 0), 0),
    excluded: last.code.kind === "excluded",
    // Why it did not run, or why it is a known failure.
    reason: withRule(last.reason, notes.rule) ?? (["XFAIL", "XPASS"].includes(last.code.name) ? notes.rule : undefined),
  };
});

// Several results have one name if several jobs ran the test.
const resultsNamed = (name) => results.filter((result) => result.name === name);

const suites = [...new Set(results.map((result) => result.suite))];
const columns = [...new Set(results.map((result) => result.column))].sort(naturalOrder);

const distinct = (note) => [...new Set(results.map(({ notes }) => notes[note]))].filter(Boolean).sort(naturalOrder);
const [jobs, hosts] = [distinct("job"), distinct("host")];

// One row for each test. If a test has two results on one target, the second starts another row.
const rows = [];
{
  const tests = new Map();
  for (const result of results) {
    const key = `${result.suite}\0${result.path}`;
    if (!tests.has(key)) tests.set(key, { suite: result.suite, path: result.path, rows: [], ran: false });
    const test = tests.get(key);
    test.ran ||= !result.excluded && result.last.reason === undefined;
    result.row = test.rows.find((row) => row.results.every((other) => other.column !== result.column));
    if (!result.row) {
      result.row = { test, results: [] };
      test.rows.push(result.row);
      rows.push(result.row);
    }
    result.row.results.push(result);
  }
}
