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

// Control characters as their symbols. Those that reorder text could disguise a name.
function visible(text, controls = /[\0-\x1f]/g) {
  return text
    .replace(controls, (c) => String.fromCharCode(0x2400 + c.charCodeAt(0)))
    .replace(/[\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

const number = (n) => n.toLocaleString("en-US");
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(bytes || 1) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${units[power]}`;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

// Most in need of attention first.
const KINDS = ["fail", "flaky", "skipped", "pass", "unsupported"];

const stored = JSON.parse($("run").textContent);
const { info, words, codes } = stored.about;
for (const code of codes) Object.assign(code, { rank: KINDS.indexOf(code.kind), count: 0 });

function readLease([devices, from, until, reserved, peak, free]) {
  return { devices: devices.map((device) => words[device]), from, until, reserved, peak, free };
}

function readAttempt([code, millis, { reason, log, at, lease } = {}]) {
  return {
    code: codes[code],
    seconds: millis / 1000,
    reason: reason && words[reason[0]],
    line: reason?.[1],
    log,
    at,
    lease: lease && readLease(lease),
  };
}

const results = stored.results.map(([suite, path, backend, target, listed]) => {
  const attempts = listed.map(readAttempt);
  const last = attempts.at(-1);
  last.code.count++;
  return {
    suite: words[suite],
    path,
    name: `${words[suite]} :: ${path}${target === null ? "" : ` [${words[target]}]`}`,
    column: words[target ?? backend],
    attempts,
    last,
  };
});

const suites = [...new Set(results.map((result) => result.suite))];
const columns = [...new Set(results.map((result) => result.column))].sort();

// One row for each test. A test that was named twice gets a second row.
const rows = [];
{
  const places = new Map(columns.map((column, place) => [column, place]));
  const latest = new Map();
  for (const result of results) {
    const key = `${result.suite}\0${result.path}`;
    const place = places.get(result.column);
    let row = latest.get(key);
    if (!row || row.cells[place]) {
      row = { suite: result.suite, path: result.path, cells: [], rank: KINDS.length, seconds: 0, ran: false };
      latest.set(key, row);
      rows.push(row);
    }
    row.cells[place] = result;
    row.rank = Math.min(row.rank, result.last.code.rank);
    row.seconds = Math.max(row.seconds, result.last.seconds);
    row.ran ||= result.last.reason === undefined;
  }
}

// What the user has picked. Each part of the page redraws itself when it changes.
let selected = null;
const onSelect = [];

function select(result) {
  selected = result;
  for (const redraw of onSelect) redraw();
}
