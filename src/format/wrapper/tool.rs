//! Which tool it is, what it costs, and how it is started.

use anyhow::{Context as _, Result, ensure};
use rlit_base::units::Bytes;
use std::path::{Path, PathBuf};

const SANITIZER_PROGRAM: &str = "compute-sanitizer";

/// The status with which the sanitizer ends after a finding. The shells never take it for the failure that `not` wants.
const FOUND_STATUS: &str = "125";

/// The sanitizer does not pass on the status of a program that ends before its first CUDA call, nor a signal as such,
/// and it may succeed without starting the program. So a script inside it saves the program's status in `PID.status`,
/// and one around it saves the tool's in `PID.tool` and exits with the program's. Until then, both files are empty.
const SAVE_STATUS: &str = r#""$@"; s=$?; echo $s >"$RLIT_STATUS_FILE"; exit $s"#;
const RESTORE_STATUS: &str = concat!(
    r#"export RLIT_STATUS_FILE="$0/$$.status"; : >"$RLIT_STATUS_FILE"; : >"$0/$$.tool"; "$@"; s=$?; "#,
    r#"echo $s >"$0/$$.tool"; [ $s != 125 ] && read s <"$RLIT_STATUS_FILE" || s=125; exit $s"#
);

/// What a tool is taken to need on the card for itself, in each process.
const TOOL_MEMORY: Bytes = Bytes::mib(512);

/// A tool of NVIDIA's `compute-sanitizer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sanitizer {
    Memcheck,
    Racecheck,
    Initcheck,
    Synccheck,
}

impl Sanitizer {
    pub fn name(self) -> &'static str {
        match self {
            Sanitizer::Memcheck => "memcheck",
            Sanitizer::Racecheck => "racecheck",
            Sanitizer::Initcheck => "initcheck",
            Sanitizer::Synccheck => "synccheck",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Wrapper {
    /// The program, as an absolute path, and the arguments that the user gave it.
    pub(super) words: Vec<String>,
    pub sanitizer: Option<Sanitizer>,
}

impl Wrapper {
    /// From `--run-under` and `--sanitize`. With both, `command` is the sanitizer with flags of the user's own.
    /// The program is looked for in `folders`, then on `PATH`, and it is an error if it is not there.
    pub fn new(command: Option<&str>, sanitizer: Option<Sanitizer>, folders: &[PathBuf]) -> Result<Option<Wrapper>> {
        let Some(text) = command.or(sanitizer.map(|_| SANITIZER_PROGRAM)) else { return Ok(None) };
        let mut words = shlex::split(text).with_context(|| format!("--run-under {text}: a quote is not closed"))?;
        ensure!(!words.is_empty(), "--run-under needs a command");
        let mut folders = folders.to_vec();
        folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        if command.is_none() {
            let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
            folders.extend(toolkits.chain(["/usr/local/cuda".into()]).map(|toolkit| Path::new(&toolkit).join("bin")));
        }
        let found = which::which_in(&words[0], Some(std::env::join_paths(folders)?), std::env::current_dir()?).ok();
        let program = found.with_context(|| match command {
            Some(_) => format!("--run-under: cannot find the program {}", words[0]),
            None => {
                format!("--sanitize needs {SANITIZER_PROGRAM}, from the CUDA toolkit: put it on PATH, or set CUDA_HOME")
            }
        })?;
        words[0] = std::path::absolute(program)?.to_string_lossy().into_owned();
        Ok(Some(Wrapper { words, sanitizer }))
    }

    /// How many times longer a test may take under the tool.
    pub fn time_factor(&self) -> u32 {
        if self.sanitizer == Some(Sanitizer::Racecheck) { 50 } else { 10 }
    }

    /// What to reserve under the tool, for a test that reserves `plain` without it.
    pub fn reservation(&self, plain: Bytes) -> Bytes {
        // initcheck keeps a record of which bytes of each allocation were written.
        let share = if self.sanitizer == Some(Sanitizer::Initcheck) { 2 } else { 4 };
        plain + Bytes(plain.0 / share) + TOOL_MEMORY
    }

    /// The words that make the sanitizer write its reports in the folder `logs`, a file for each process. They then
    /// stay out of the output that tests check, and no redirection loses them.
    pub(super) fn sanitizer_words(&self, sanitizer: Sanitizer, logs: &Path) -> Vec<String> {
        let log = format!("{}/%p.log", logs.to_string_lossy().replace('%', "%%"));
        let mut flags = vec![
            ("--error-exitcode", FOUND_STATUS),
            ("--target-processes", "all"),
            ("--require-cuda-init", if cfg!(unix) { "no" } else { "yes" }),
            ("--strip-paths", "no"),
            // By default the tool stops checking a program that has made no CUDA call after a minute.
            ("--launch-timeout", "0"),
            // Each running copy of the tool may take a port, and by default it tries only ten.
            ("--max-connections", "1000"),
        ];
        if sanitizer == Sanitizer::Memcheck {
            // A call that returns an error is no finding: tests of error handling make them on purpose.
            flags.push(("--report-api-errors", "no"));
        }
        flags.retain(|(flag, _)| !self.words.iter().any(|word| word.split('=').next() == Some(flag)));
        flags.extend([("--tool", sanitizer.name()), ("--log-file", &log)]);
        let flags = flags.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value.to_owned()]);
        let tool = self.words.iter().cloned().chain(flags);
        if !cfg!(unix) {
            return tool.collect();
        }
        let script = |text: &str| ["/bin/sh", "-c", text, &logs.to_string_lossy()].map(str::to_owned);
        script(RESTORE_STATUS).into_iter().chain(tool).chain(script(SAVE_STATUS)).collect()
    }
}
