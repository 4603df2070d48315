// The top of the page: the outcome of the run, and the facts about it.

function outcomeOfRun() {
  const total = (...kinds) => codes.reduce((sum, code) => sum + (kinds.includes(code.kind) ? code.count : 0), 0);
  const failures = total("fail") ? `${plural(total("fail"), "test")} failed` : "";
  const trouble = [failures, about.stop && `Incomplete: ${about.stop}`, about.fault].filter(Boolean).join("; ");
  if (trouble) return [failures || about.fault ? "fail" : "flaky", visible(trouble)];
  if (!total("pass", "cached", "flaky") && !about.failuresOnly) return ["flaky", "No test ran"];
  if (about.codes.some((code) => code.id.startsWith("QUARANTINED"))) return ["flaky", "Only quarantined tests failed"];
  return ["pass", "No test failed"];
}

{
  const [kind, outcome] = outcomeOfRun();
  const title = suites.length > 3 ? plural(suites.length, "suite") : visible(suites.join(", "));
  $("title").textContent = title;
  document.title = `${outcome}: ${title}`;
  Object.assign($("outcome"), { className: `badge ${kind}`, textContent: outcome });
  $("about").textContent = dotted(
    about.job && `job ${about.job}`,
    about.host && `host ${about.host}`,
    about.shard && `shard ${about.shard.index}/${about.shard.count}`,
    about.seed && `seed ${about.seed}`,
    about.failuresOnly && "failures only",
    plural(results.filter((result) => !result.excluded).length, "result"),
    duration(about.seconds),
    about.workers && plural(about.workers, "worker"),
    about.started && new Date(about.started * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  );
}
