//! The stacks of a test's processes at its time limit, from whichever stack tool or debugger is on `PATH`.

use rlit_os::{self as os, Env, Frozen, Inspector};
use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Names the one tool to use, or is `none`.
const TOOL_VARIABLE: &str = "RLIT_STACK_TOOL";

/// In the order in which they are tried. A vendor's gdb is slow to attach, so it comes after the others.
const TOOLS: [&str; 5] = ["eu-stack", "gdb", "lldb", "rocgdb", "cuda-gdb"];

/// The time for all of a test's stacks, and for one start of a tool. The test holds its card meanwhile.
const TIME_IN_ALL: Duration = Duration::from_secs(6);
const TIME_FOR_ONE: Duration = Duration::from_secs(4);

/// The processes are looked at side by side, so their number is limited.
const MOST_PROCESSES: usize = 8;
const MOST_LISTED: usize = 64;
const MOST_FRAMES: u32 = 64;
const BYTES_FOR_ONE: usize = 48 << 10;

/// Programs that only wait while they have children.
const LAUNCHERS: [&str; 10] = ["sh", "bash", "dash", "zsh", "env", "not", "timeout", "rlit", "exe", "cmake"];

/// `None` if the user wants no stacks.
pub fn inspector() -> Option<Inspector> {
    static IS_WANTED: LazyLock<bool> = LazyLock::new(|| std::env::var_os(TOOL_VARIABLE).is_none_or(|it| it != "none"));
    IS_WANTED.then_some(describe)
}

fn describe(processes: &[Frozen]) -> String {
    let deadline = os::now() + TIME_IN_ALL;
    let chosen = std::env::var_os(TOOL_VARIABLE).filter(|name| !name.is_empty());
    let names = chosen.map_or_else(|| TOOLS.map(OsString::from).into(), |name| vec![name]);
    let tools: Vec<PathBuf> = names.iter().filter_map(|name| which::which(name).ok()).collect();

    let only_waits = |it: &Frozen| it.has_children && LAUNCHERS.contains(&program_name(it));
    let mut processes = Vec::from_iter(processes);
    processes.sort_by_key(|it| (only_waits(it), it.has_children));
    let looked_at = processes.iter().take(MOST_PROCESSES).take_while(|it| !only_waits(it));
    let stacks: Vec<String> = std::thread::scope(|scope| {
        let tools = &tools;
        let start = |it| std::thread::Builder::new().spawn_scoped(scope, move || stacks_of(it, tools, deadline));
        let threads: Vec<_> = looked_at.copied().map(start).collect();
        threads.into_iter().map(|thread| thread.ok().and_then(|it| it.join().ok()).unwrap_or_default()).collect()
    });

    let mut text = String::from("Stacks at the time limit:\n--\n");
    for (place, process) in processes.iter().take(MOST_LISTED).enumerate() {
        let _ = writeln!(text, "process {}: {}", process.pid, process.command);
        text.extend(stacks.get(place).into_iter().flat_map(|stack| stack.lines()).flat_map(|line| ["  ", line, "\n"]));
    }
    if tools.is_empty() {
        let names = names.join(", ".as_ref());
        let _ = writeln!(text, "No tool for native stacks is on PATH. rlit looked for {}.", names.display());
    }
    text + "--"
}

fn program_name(process: &Frozen) -> &str {
    process.command.split(' ').next().and_then(|word| word.rsplit(std::path::is_separator).next()).unwrap_or_default()
}

/// The Python stack if there is one, and then the native stacks from the first tool that gives any.
fn stacks_of(process: &Frozen, tools: &[PathBuf], deadline: Instant) -> String {
    let pid = process.pid.to_string();
    let mut text = String::new();
    if let Some(spy) = is_python(process).then(|| which::which("py-spy").ok()).flatten() {
        let is_frame = |line: &str| line.starts_with("    ");
        text += &ask(&spy, &["dump", "--nonblocking", "--pid", &pid], is_frame, deadline).unwrap_or_else(|why| why);
    }
    let mut complaints = String::new();
    for (tool, arguments) in
        tools.iter().flat_map(|tool| command_lines(tool, &pid).into_iter().map(move |it| (tool, it)))
    {
        let is_frame = |line: &str| line.trim_start_matches([' ', '*']).trim_start_matches("frame ").starts_with('#');
        match ask(tool, &arguments, is_frame, deadline) {
            Ok(stacks) => return text + &stacks,
            Err(why) if !complaints.contains(&why) => complaints += &why,
            Err(_) => {}
        }
    }
    text + &complaints
}

/// A script that is started by its own name has the interpreter only as its executable.
fn is_python(process: &Frozen) -> bool {
    let executable = std::fs::read_link(format!("/proc/{}/exe", process.pid)).unwrap_or_default();
    let names = [program_name(process).into(), executable.file_name().unwrap_or_default().to_string_lossy()];
    names.iter().any(|name| name.to_lowercase().starts_with("python"))
}

/// The arguments to try a tool with, in turn. None of them loads a script or prints a value, which may be a secret.
fn command_lines(tool: &Path, pid: &str) -> Vec<Vec<String>> {
    let name = tool.file_name().unwrap_or_default().to_string_lossy();
    let words = |text: String| Vec::from_iter(text.split('|').map(str::to_owned));
    if name.contains("lldb") {
        let offline = "-O|settings set symbols.enable-external-lookup false";
        let format = "-O|settings set frame-format 'frame #${frame.index}: {${function.name}}{ at ${line.file.basename}:${line.number}}\\n'";
        return vec![words(format!(
            "--no-lldbinit|--batch|{offline}|{format}|-p|{pid}|-o|thread backtrace all -c {MOST_FRAMES}"
        ))];
    } else if !name.contains("gdb") {
        // Reading the debug information of a large program takes too long, and the symbols alone name the functions.
        return ["-s|-i|", ""].map(|detail| words(format!("{detail}-n|{MOST_FRAMES}|-p|{pid}"))).into();
    }
    let settings = ["debuginfod enabled off", "auto-load off", "print frame-arguments none", "print entry-values no"];
    let settings = settings.map(|setting| format!("-iex|set {setting}")).join("|");
    let line = |first| {
        words(format!("{first}-nx|-batch|{settings}|-p|{pid}|-ex|thread apply all -ascending bt {MOST_FRAMES}"))
    };
    ["", "--readnever|"].map(line).into()
}

/// The tool's lines from the heading of its first frame on. The error is a line that says why it gave no frame.
fn ask(
    tool: &Path,
    arguments: &[impl AsRef<str>],
    is_frame: fn(&str) -> bool,
    deadline: Instant,
) -> Result<String, String> {
    let name = tool.file_name().unwrap_or_default().display();
    let left = deadline.saturating_duration_since(os::now());
    if left.is_zero() {
        return Err(String::new());
    }
    // With no server named, no tool fetches symbols from the network.
    let mut env: Env = os::own_variables().collect();
    env.insert("DEBUGINFOD_URLS".into(), OsString::new());
    let argv = Vec::from_iter([tool.into()].into_iter().chain(arguments.iter().map(|word| word.as_ref().into())));
    let answer = os::run_with_limit(&argv, &env, None, left.min(TIME_FOR_ONE), BYTES_FOR_ONE).map_err(|error| {
        let why =
            if error.kind() == std::io::ErrorKind::TimedOut { "it took too long".into() } else { error.to_string() };
        format!("{name} gave no stack: {why}\n")
    })?;
    let output = String::from_utf8_lossy(&answer.stdout);
    // lldb shows where the process stands before it gets to its command.
    let output = output.rsplit("(lldb) thread backtrace").next().unwrap_or_default();
    let lines = Vec::from_iter(output.lines().filter(|line| !line.is_empty()));
    let Some((first, last)) = lines.iter().position(|it| is_frame(it)).zip(lines.iter().rposition(|it| is_frame(it)))
    else {
        let errors = String::from_utf8_lossy(&answer.stderr);
        let why = errors.lines().find(|line| line.contains("ermitted")).or(errors.lines().next());
        return Err(format!("{name} gave no stack: {}\n", why.unwrap_or("it printed none")));
    };
    // eu-stack gives a frame's source line below it.
    let end = last + usize::from(lines.get(last + 1).is_some_and(|line| line.starts_with("    ")));
    Ok(lines[first.saturating_sub(1)..=end].join("\n") + "\n")
}
