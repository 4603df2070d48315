// The headline, and the panel for one result: each attempt with its card, reason and log.

function showHeadline() {
  const total = (...kinds) => codes.reduce((sum, code) => sum + (kinds.includes(code.kind) ? code.count : 0), 0);
  const failed = total("fail");
  let [kind, outcome] = ["pass", "No test failed"];
  if (failed) [kind, outcome] = ["fail", `${plural(failed, "test")} failed`];
  else if (!total("pass", "flaky") && !stored.about.failuresOnly) [kind, outcome] = ["flaky", "No test ran"];
  if (info.fault) [kind, outcome] = ["fail", `${failed ? `${outcome}; ` : ""}${visible(info.fault)}`];

  const title = suites.length > 3 ? plural(suites.length, "suite") : visible(suites.join(", "));
  $("title").textContent = title;
  document.title = `${outcome}: ${title}`;
  Object.assign($("outcome"), { className: `badge ${kind}`, textContent: outcome });
  $("about").textContent = [
    info.job && `job ${visible(info.job[0])}`,
    info.shard && `shard ${info.shard.index}/${info.shard.count}`,
    stored.about.failuresOnly && "failures only",
    plural(results.length, "result"),
    stored.about.excluded && `${number(stored.about.excluded)} excluded`,
    duration(stored.about.seconds),
    info.workers && plural(info.workers, "worker"),
    info.started && new Date(info.started * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  ].filter(Boolean).join(" \u00b7 ");
}

function describeLease(lease) {
  return [
    `${size(lease.reserved)} reserved on ${visible(lease.devices.join(", "))}`,
    lease.peak !== null && `peak ${size(lease.peak)}`,
    lease.free !== null && `${size(lease.free)} free at the start`,
  ].filter(Boolean).join(", ");
}

function highlighted(text) {
  const pre = element("pre");
  // The odd pieces are the lines worth finding at a glance.
  text.trimEnd().split(/^(# RUN: at line .*|.*\berror: .*)$/m).forEach((piece, place) => {
    pre.append(place % 2 ? element("span", piece.startsWith("# RUN") ? "run" : "error", piece) : piece);
  });
  return pre;
}

// The last RUN line is the one that decided, so what led up to it is folded away.
function logElements(log) {
  const text = visible(log.replace(/\x1b\[[0-9;]*[mK]|\r(?=\n)/g, ""), /[\0-\x08\x0b-\x1f]/g);
  const [first, last] = [text.indexOf("\n# RUN: at line "), text.lastIndexOf("\n# RUN: at line ")];
  if (first === last) return [highlighted(text)];
  const before = element("details", "", element("summary", "dim", "Earlier RUN lines"), highlighted(text.slice(0, last)));
  return [before, highlighted(text.slice(last + 1))];
}

function attemptElement(attempt, place, all) {
  const facts = [
    all.length > 1 && `attempt ${place + 1} of ${all.length}`,
    attempt.seconds && duration(attempt.seconds),
    attempt.lease && describeLease(attempt.lease),
  ].filter(Boolean).join(" \u00b7 ");
  const badge = element("span", `badge ${attempt.code.kind}`, visible(attempt.code.name));
  const made = element("div", "attempt", badge, element("small", "", facts));
  if (attempt.reason !== undefined) {
    made.append(element("p", "reason", visible(attempt.reason) + (attempt.line ? ` (line ${attempt.line})` : "")));
  }
  if (attempt.at) made.append(element("p", "dim", `Failed at ${visible(attempt.at)}`));
  if (attempt.log) made.append(...logElements(attempt.log));
  return made;
}

function showDetails() {
  const parts = selected
    ? [element("h2", "", visible(selected.name)), ...selected.attempts.map(attemptElement)]
    : [element("h2", "", "Pick a result for its details"), ...info.header.map((line) => element("p", "dim", visible(line.trim())))];
  $("details").replaceChildren(...parts);
  $("details").scrollTop = 0;
}

showHeadline();
onSelect.push(showDetails);
