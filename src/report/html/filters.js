// The controls that filter the grid.

const MOST_REASONS = 200;
// The drop-down lists.
const CHOICES = ["target", "job", "host", "order"];

// A button that adds `value` to the list `state[part]`, and takes it out again.
function toggle(part, value, className, ...children) {
  const flip = () => {
    const others = state[part].filter((each) => each !== value);
    refilter({ [part]: state[part].includes(value) ? others : [...others, value] });
  };
  const made = button(className, flip, ...children);
  watch([part], () => (made.ariaPressed = String(state[part].includes(value))));
  return made;
}

function addCodes() {
  for (const code of codes.filter((each) => each.count).sort((a, b) => a.rank - b.rank || b.count - a.count)) {
    $("codes").append(toggle("code", code.id, code.kind, element("b", "", number(code.count)), visible(code.label)));
    if (code.kind !== "excluded") $("proportions").appendChild(element("div", code.kind)).style.flexGrow = code.count;
  }
}

// Adds a heading, and a filter for each reason that the `chosen` results have.
function addReasons(title, chosen) {
  const groups = new Map();
  for (const { reason, last } of results.filter((result) => result.reason !== undefined && chosen(result))) {
    if (!groups.has(reason)) groups.set(reason, { reason, kind: last.code.kind, count: 0 });
    groups.get(reason).count++;
  }
  if (groups.size) $("reasons").append(element("h2", "", title));
  const largest = [...groups.values()].sort((a, b) => b.count - a.count).slice(0, MOST_REASONS);
  for (const { reason, kind, count } of largest) {
    $("reasons").append(toggle("reason", reason, kind, element("span", "badge", number(count)), visible(reason)));
  }
  if (groups.size > largest.length) {
    const rest = plural(groups.size - largest.length, "more reason");
    $("reasons").append(element("p", "dim", `And ${rest}, which the search finds.`));
  }
}

addCodes();
addReasons("Known failures that now pass", ({ last }) => last.code.name === "XPASS");
addReasons("Why tests did not run", ({ last }) => last.reason !== undefined);
addReasons("Known failures", ({ last }) => last.code.name === "XFAIL");
if (about.unmatchedRules.length) $("reasons").append(element("h2", "", "Rules that match no test"));
for (const rule of about.unmatchedRules) $("reasons").append(element("p", "", visible(rule)));
$("reasons").hidden = !$("reasons").children.length;

for (const [id, values] of Object.entries({ target: columns, job: jobs, host: hosts })) {
  for (const value of values) $(id).append(new Option(visible(value), value));
  $(id).hidden = id !== "target" && values.length < 2;
}
for (const id of CHOICES) $(id).oninput = () => refilter({ [id]: $(id).value });
$("nowhere").oninput = () => refilter({ nowhere: $("nowhere").checked });

// All the keystrokes of one search make one step for Back.
let typing = false;
$("search").oninput = () => {
  refilter({ search: $("search").value }, { amend: typing });
  typing = true;
};
$("search").onblur = () => (typing = false);
addEventListener("popstate", () => (typing = false));

watch(FILTERS, () => {
  for (const id of ["search", ...CHOICES]) {
    if ($(id).value !== state[id]) $(id).value = state[id];
  }
  $("nowhere").checked = state.nowhere;
});
