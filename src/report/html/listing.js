// Which results the filters leave and in what order, and how the selection follows them.

const FILTERS = ["search", "target", "job", "host", "order", "nowhere", "code", "reason"];

// The parts of a log that list the tests around it. A search for one of them is not a search for this test.
const NEIGHBOURS = /^(?:Ran beside it|Ran on other devices meanwhile|Last to leave its device before it):.*(?:\n  .*)*/gm;

// Made when the result is first searched.
function searchText({ name, last, notes, attempts }) {
  const parts = [name, last.code.name, last.code.label, last.reason, notes.searchText];
  return [...parts, ...attempts.map((attempt) => attempt.log?.replace(NEIGHBOURS, ""))].join("\n").toLowerCase();
}

// The values of a result that `job:NAME` and the like compare with. A sharded job also goes by its plain name.
const EXACT_TERMS = new Map([
  ["job", ({ job }) => (job ? [job, job.replace(/, shard \d+\/\d+$/, "")] : [])],
  ["host", ({ host }) => (host ? [host] : [])],
  ["label", ({ labels }) => labels],
]);

// A function for each term of a search, which says whether a result fits it.
function searchTerms(search) {
  const terms = search.toLowerCase().matchAll(/(job|host|label):(?:"([^"]*)"?|(\S+))|\S+/g);
  return [...terms].map(([term, note, quoted, plain]) => {
    if (!note) return (result) => (result.searchText ??= searchText(result)).includes(term);
    return ({ notes }) => EXACT_TERMS.get(note)(notes).some((value) => value.toLowerCase() === (quoted ?? plain));
  });
}

// Excluded tests can far outnumber the others, so they appear only when they are asked or searched for.
const showsExcluded = ({ code, search }) => code.includes("EXCLUDED") || search.trim() !== "";

const fitsPlace = ({ job, host }, notes) => (!job || job === notes.job) && (!host || host === notes.host);

// A function that says whether a result passes the filters of a state.
function filterOf(view) {
  const { code, reason, target, nowhere, search } = view;
  const [terms, withExcluded] = [searchTerms(search), showsExcluded(view)];
  return (result) =>
    (withExcluded || !result.excluded) &&
    (!code.length || code.includes(result.last.code.id)) &&
    (!reason.length || reason.includes(result.reason)) &&
    (!target || target === result.column) &&
    fitsPlace(view, result.notes) &&
    !(nowhere && result.row.test.ran) &&
    terms.every((fits) => fits(result));
}

// It was running when the run was stopped, and has its log so far.
const wasCutOff = (result) => result.notes.stopped && result.last.log !== undefined;

// For each order, the key of a result. Lower keys come first.
const SORT_KEYS = {
  trouble: (result) => (wasCutOff(result) ? 0.5 : result.last.code.rank),
  name: () => 0,
  time: (result) => -result.seconds,
  memory: (result) => -result.peak,
};

// The rows that have a result which `passes`. A row is ordered by those results.
function listedRows(passes, order) {
  const listed = rows.filter((row) => row.results.some(passes));
  for (const row of listed) row.key = Math.min(...row.results.filter(passes).map(SORT_KEYS[order]));
  return listed.sort((a, b) => a.key - b.key);
}

// In these orders the results of interest are those at the top, whether they failed or not.
const sortsByFigure = ({ order }) => ["time", "memory"].includes(order);

// The selection for a state: its own if that is listed, else the first listed failure. Failing that, it is the first
// listed result, or nothing while the user has neither searched nor selected.
function followingSelection(view) {
  const passes = filterOf(view);
  const own = resultsNamed(view.test)[view.nth - 1];
  if (own && passes(own)) return selection(own);
  const listed = listedRows(passes, view.order).flatMap((row) => row.results.filter(passes));
  const troubled = listed.find((result) => result.last.code.kind === "fail") ?? listed.find(wasCutOff);
  if (troubled && !sortsByFigure(view)) return selection(troubled);
  return selection(own || view.search.trim() ? listed[0] : undefined);
}

// As `update`, for a change of the filters.
function refilter(changes, options) {
  update({ ...changes, ...followingSelection({ ...state, ...changes }) }, options);
}

function showAddress() {
  const [view, before] = [readAddress(), selected];
  show(view.test ? view : { ...view, ...followingSelection(view) });
  if (view.test && selected !== before) revealDetails();
}

// This script comes before those that watch the state, so the first drawing waits until all have run.
for (const event of ["DOMContentLoaded", "popstate"]) addEventListener(event, showAddress);
