// The command that runs a result's test again, and the button that copies it.

const shellWord = (word) => (/^[\w+=,./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

// A regex for exactly this text. A terminal would act on a pasted control character.
function literal(text) {
  const hex = (c) => `\\x${c.charCodeAt(0).toString(16).padStart(2, "0")}`;
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/[\0-\x1f\x7f-\x9f]/g, hex);
}

// `{ line, folder }`, or nothing if the results file says neither how its job was started nor where the suite is.
function commandFor({ name, suite, notes, attempts }) {
  const root = Object.hasOwn(about.roots, suite) && about.roots[suite];
  const job = about.commands.find(({ job }) => job === undefined || job === notes.job);
  const words = job?.words ?? (root && ["rlit", root]);
  if (!words) return undefined;
  const filter = notes.partOf === undefined ? `^${literal(name)}$` : `^${literal(`${suite} :: ${notes.partOf}`)}`;
  // In a run with a seed of its own, the frameworks' seeds follow from that.
  const own = attempts.find((attempt) => attempt.code.kind === "fail")?.seed;
  const seed = own && (about.seed ?? own);
  const all = [...words, "-v", ...(seed ? [`--seed=${seed}`] : []), `--filter=${filter}`];
  return { line: all.map(shellWord).join(" "), folder: job?.folder };
}

function showCommand() {
  const command = selected && !selected.excluded && commandFor(selected);
  $("again").hidden = !command;
  if (!command) return;
  $("command").textContent = command.line;
  $("command").title = visible(command.line) + (command.folder ? `\n\nRun it in ${visible(command.folder)}` : "");
  $("copy").textContent = "Copy";
}

// The newer clipboard interface is not open to a page that is served without TLS.
$("copy").onclick = () => {
  getSelection().selectAllChildren($("command"));
  if (document.execCommand("copy")) $("copy").textContent = "Copied";
};
watch(["test", "nth"], showCommand);
