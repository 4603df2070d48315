//! rlit on a pseudo-terminal, and the screen that its output draws there.

use crate::support::{RLIT, need};
use regex::Regex;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

const ROWS: usize = 24;
const COLUMNS: usize = 100;

pub struct Screen {
    script: Child,
    /// All that rlit has sent to the terminal.
    sent: Vec<u8>,
}

impl Screen {
    /// Runs a line of `sh` in which `$RLIT` is the program. `program` makes a command with the test's environment.
    pub fn run(program: impl FnOnce(&std::path::Path) -> Command, line: &str) -> Screen {
        let mut script = program(&need("script"));
        let line = format!("stty rows {ROWS} cols {COLUMNS}; exec env {line}");
        if cfg!(target_os = "linux") {
            script.args(["-qc", &line, "/dev/null"]);
        } else {
            script.args(["-q", "/dev/null", "sh", "-c", &line]);
        }
        script.env("RLIT", RLIT).env("TERM", "xterm").env("SHELL", "/bin/sh");
        script.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
        Screen { script: script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(), sent: Vec::new() }
    }

    /// Returns false at the end of the output.
    fn read(&mut self) -> bool {
        let mut buffer = [0; 4096];
        let length = self.script.stdout.as_mut().unwrap().read(&mut buffer).unwrap();
        self.sent.extend(&buffer[..length]);
        length > 0
    }

    /// Waits until the screen matches every one of these regular expressions at once.
    #[track_caller]
    pub fn wait_for(&mut self, patterns: &[&str]) {
        let patterns: Vec<_> = patterns.iter().map(|pattern| Regex::new(&format!("(?m){pattern}")).unwrap()).collect();
        let mut last_status = String::new();
        loop {
            let text = self.text();
            if patterns.iter().all(|pattern| pattern.is_match(&text)) {
                return;
            }
            if text.contains("% [") {
                last_status = text.clone();
            }
            assert!(self.read(), "never saw {patterns:#?}\nlast status:\n{last_status}\nat the end:\n{text}");
        }
    }

    pub fn type_keys(&mut self, keys: &str) {
        self.script.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the end, and returns the bytes that were sent, codes and all.
    pub fn finish(&mut self) -> String {
        while self.read() {}
        self.script.wait().unwrap();
        String::from_utf8_lossy(&self.sent).into_owned()
    }

    /// What the terminal shows, with the lines that have scrolled off its top. Long lines are not wrapped.
    pub fn text(&self) -> String {
        let token = Regex::new(r"(?s)\x1b\[([?\d;]*)([A-Za-z])|.").unwrap();
        let mut lines: Vec<Vec<char>> = vec![Vec::new()];
        let (mut row, mut column) = (0, 0);
        for found in token.captures_iter(&String::from_utf8_lossy(&self.sent)) {
            match (found.get(2).map(|code| code.as_str()), &found[0]) {
                // Colours, and wrapping.
                (Some("m" | "h" | "l"), _) => {}
                (Some("A"), _) => {
                    let up: usize = found[1].parse().unwrap();
                    assert!(up < ROWS, "the status is taller than the screen");
                    row -= up;
                }
                (Some("J"), _) => {
                    lines.truncate(row + 1);
                    lines[row].truncate(column);
                }
                (Some(_), code) => panic!("rlit sent the unexpected code {code:?}"),
                (None, "\r") => column = 0,
                (None, "\n") => {
                    row += 1;
                    lines.resize(lines.len().max(row + 1), Vec::new());
                }
                (None, text) => {
                    let line = &mut lines[row];
                    line.resize(line.len().max(column + 1), ' ');
                    line[column] = text.chars().next().unwrap();
                    column += 1;
                }
            }
        }
        lines.iter().map(String::from_iter).collect::<Vec<_>>().join("\n")
    }
}

/// Closing the terminal makes rlit stop its tests, if an assertion has failed while they ran.
impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.script.kill();
        let _ = self.script.wait();
    }
}
