//! Which lines of a test under a Python config can skip it with exit status 77.
//!
//! There `%{run}` belongs to the config or its format, and is gone by the time that rlit's shell sees a command.

use rlit_script::Script;
use rlit_shell::{self as shell, Command, HostTools};

pub enum SkippingLines {
    /// By their numbers in the test's file.
    These(Vec<u32>),
    All,
}

impl SkippingLines {
    /// The RUN lines that have `%{run}`. A test that asks for a device and has no such line may skip on any line.
    pub fn of(script: &Script, asks_for_device: bool) -> SkippingLines {
        // SYCL's `%{run-unfiltered-devices}` starts a device program too.
        let is_marked = |text: &str| text.contains("%{run}") || text.contains("%{run-unfiltered-devices}");
        let lines: Vec<_> = script.run_lines().filter(|(_, text)| is_marked(text)).map(|(line, _)| line).collect();
        let is_in_a_define = script.texts().filter(|text| is_marked(text)).count() > lines.len();
        if is_in_a_define || (asks_for_device && lines.is_empty()) {
            SkippingLines::All
        } else {
            SkippingLines::These(lines)
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, SkippingLines::These(lines) if lines.is_empty())
    }

    /// A command whose format has not said which line it came from can skip if any line can.
    pub fn include(&self, command: &Command) -> bool {
        match (self, line_number(command)) {
            (SkippingLines::These(lines), Some(line)) => lines.contains(&line),
            _ => !self.is_empty(),
        }
    }

    /// For the external shell, which cannot treat lines differently: whether every line that starts a program can skip.
    pub fn include_all_programs(&self, commands: &[Command], host_tools: &[String]) -> bool {
        let tools = HostTools::new(host_tools);
        let has_program =
            |command: &&Command| shell::outline(&command.text).iter().any(|it| tools.needs_device(&it.words));
        !self.is_empty() && commands.iter().filter(has_program).all(|command| self.include(command))
    }
}

/// The number of the RUN line that the command came from, if that is known.
pub fn line_number(command: &Command) -> Option<u32> {
    command.origin.strip_prefix("RUN: at line ")?.parse().ok()
}
