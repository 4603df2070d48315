// The panel for the selected result: where it ran, its notes, and each attempt with its card, reason and log.

// RUN lines, and the lines in which compilers, FileCheck, the shell and test frameworks report an error.
const NOTABLE_LINE = /^(# RUN: at line .*|.*(?:\berror: |\bERROR: |: Failure\b|: FAILED:).*)$/m;

// The lines that are a failure for certain, whereas a program may print "error:" and go on.
const FAILURE_LINE = /: Failure\b|: FAILED:|ERROR: \w+Sanitizer|: error: [\w-]+: (?:expected|excluded) string/;

function highlighted(text) {
  const pre = element("pre");
  // The odd pieces are the notable lines.
  text.trimEnd().split(NOTABLE_LINE).forEach((piece, place) => {
    pre.append(place % 2 ? element("span", piece.startsWith("# RUN") ? "run" : "error", piece) : piece);
  });
  return pre;
}

// The last RUN line is the one that decided, so what led up to it is folded away.
function logElements(log) {
  const text = visible(log.replace(/\x1b\[[0-9;]*[mK]|\r(?=\n)/g, ""), /[\0-\x08\x0b-\x1f]/g);
  const [first, last] = [text.indexOf("\n# RUN: at line "), text.lastIndexOf("\n# RUN: at line ")];
  if (first === last) return [highlighted(text)];
  const summary = element("summary", "dim", "Earlier RUN lines");
  return [element("details", "", summary, highlighted(text.slice(0, last))), highlighted(text.slice(last + 1))];
}

function attemptElement(attempt, place, all) {
  const facts = dotted(
    attempt.code.kind === "cached" && "from the cache; it did not run now",
    all.length > 1 && `attempt ${place + 1} of ${all.length}`,
    attempt.seconds && duration(attempt.seconds),
    attempt.seed && `seed ${attempt.seed}`,
    attempt.lease && describeLease(attempt.lease),
  );
  const badge = element("span", `badge ${attempt.code.kind}`, visible(attempt.code.name));
  const made = element("div", "attempt", badge, element("small", "", facts));
  made.classList.toggle("failed", attempt.code.kind === "fail" || (attempt === selected.last && wasCutOff(selected)));
  made.attempt = attempt;
  if (attempt.reason !== undefined) {
    made.append(element("p", "reason", visible(attempt.reason) + (attempt.line ? ` (line ${attempt.line})` : "")));
  }
  if (attempt.code.kind === "excluded") made.append(element("p", "reason", "Left out by a filter, shard or limit."));
  if (attempt.at) made.append(element("p", "dim", `Failed at ${visible(attempt.at)}`));
  if (attempt.log) made.append(...logElements(attempt.log));
  return made;
}

// A culprit leads to its own result, and a label to all tests that have it.
function noteElements({ job, host, remark, rule, culprits, labels }) {
  const culprit = (name) => {
    const [result] = resultsNamed(name);
    return result ? button("link", () => select(result), visible(name)) : element("span", "", visible(name));
  };
  const term = (name) => `label:${/\s/.test(name) ? `"${name}"` : name}`;
  const label = (name) => button("link", () => refilter({ search: term(name), expanded: false }), visible(name));
  const line = (title, parts) => parts.length > 0 && element("p", "note", element("b", "", title), ...parts);
  return [
    (job || host) && element("p", "dim", dotted(job && `job ${job}`, host && `host ${host}`)),
    line("Remark: ", remark ? [visible(remark)] : []),
    line("Rule: ", rule ? [visible(rule)] : []),
    line("Made to fail by: ", culprits.map(culprit)),
    line("Labels: ", labels.map(label)),
  ].filter(Boolean);
}

// The line of a log that says best why its attempt failed. In a log that was cut off, the end matters most.
function decisiveLine(log) {
  const { at, code } = log.parentElement.attempt;
  const errors = code.kind === "fail" ? [...log.querySelectorAll(".error")] : [];
  const place = at && `${at.split(/[\\/]/).at(-1)}:`;
  const first = (fits) => errors.find((line) => fits(line.textContent));
  return first((text) => FAILURE_LINE.test(text)) ?? first((text) => place && text.includes(place)) ?? errors[0];
}

// Scrolls to the failure in the last failed attempt, or else to the end of its log.
function revealError() {
  const panel = $("attempts");
  panel.scrollTop = 0;
  const log = [...panel.querySelectorAll(".failed > pre")].at(-1);
  if (!log) return;
  const view = panel.getBoundingClientRect();
  const error = decisiveLine(log);
  const offset = (error ? error.getBoundingClientRect().top : log.getBoundingClientRect().bottom) - view.top;
  if (!error) panel.scrollTop = offset - view.height;
  else if (offset > view.height * 0.6) panel.scrollTop = offset - view.height / 3;
}

function showDetails() {
  const otherwise = state.test ? `This report has no result named ${state.test}` : "Pick a result for its details";
  $("selected").textContent = visible(selected?.name ?? otherwise);
  $("notes").replaceChildren(...(selected ? noteElements(selected.notes) : []));
  const targets = () => about.header.map((line) => element("p", "dim", visible(line.trim())));
  $("attempts").replaceChildren(...(selected?.attempts.map(attemptElement) ?? targets()));
  revealError();
}

watch(["expanded"], () => {
  document.body.classList.toggle("expanded", state.expanded);
  $("expand").textContent = state.expanded ? "Shrink" : "Expand";
  revealError();
});
watch(["test", "nth"], showDetails);
$("expand").onclick = () => update({ expanded: !state.expanded });
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && state.expanded) update({ expanded: false });
});
