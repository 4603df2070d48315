//! Collects the symptoms of a test's device programs, over all the scripts and processes that its format runs.

use crate::config::Config;
use rlit_base::diag::Location;
use rlit_base::symptom::Symptoms;
use rlit_shell::{self as shell, Ending, HostTools, Shell};
use rlit_verdict::{Attempt, Verdict};

#[derive(Default)]
pub struct Evidence {
    /// The symptoms of the latest script or process, if that failed.
    failure: Option<Symptoms>,
    /// The symptoms of the failures after which the test went on. `None` if there was no such failure.
    tolerated: Option<Symptoms>,
    /// A program that succeeded said that it had run out of memory.
    passed_short: bool,
    failed_at: Option<Location>,
    /// Whether any script has failed.
    pub has_failed_script: bool,
}

impl Evidence {
    fn tolerate(&mut self, symptoms: Option<Symptoms>) {
        if let Some(symptoms) = symptoms {
            *self.tolerated.get_or_insert_default() |= symptoms;
        }
    }

    /// Something else has run, so the failure before it is not what ends the test.
    fn replace_failure(&mut self, failure: Option<Symptoms>) {
        let earlier = std::mem::replace(&mut self.failure, failure);
        self.tolerate(earlier);
        self.failed_at = None;
    }

    /// `last_line` is the RUN line at which the script ended, if that is known.
    pub fn script_ended(&mut self, shell: &Shell, ending: &Ending, last_line: Option<Location>) {
        let has_failed = *ending != Ending::Success;
        self.replace_failure(has_failed.then(|| shell.symptoms()));
        self.tolerate(shell.tolerated_a_failure().then(|| shell.tolerated_symptoms()));
        self.passed_short |= shell.tolerated_symptoms().out_of_memory;
        self.failed_at = shell.failed_check().or(last_line).filter(|_| has_failed);
        self.has_failed_script |= has_failed;
    }

    /// A process that the format started itself has ended. `output` is the end of what it printed.
    pub fn process_ended(&mut self, words: &[String], failed: bool, output: &str, config: &Config) {
        let tools = HostTools::new(&config.host_tools);
        let line = Vec::from_iter(words.iter().map(|word| shell::quote(word))).join(" ");
        let commands = shell::outline(&line);
        // The output of a compiler or text tool repeats the test's files, and `not` fails when its program passes.
        let is_own_output = commands.iter().all(|command| tools.needs_device(&command.words))
            && !words.iter().any(|word| word == "not" || word.ends_with("/not"));
        let symptoms = is_own_output.then(|| {
            let paths = commands.iter().flat_map(|command| &command.words).filter(|word| word.contains('/'));
            let output = paths.fold(output.to_owned(), |output, path| output.replace(path, ""));
            Symptoms::in_output(output.as_bytes(), config.out_of_memory_patterns.as_deref())
        });
        self.passed_short |= !failed && symptoms.is_some_and(|it| it.out_of_memory);
        // A tool that cleans up after a failure does not make that failure an accepted one.
        if failed || tools.needs_device(words) {
            self.replace_failure(symptoms.filter(|_| failed));
        }
    }

    /// Puts into the attempt what the run loop needs to weigh it.
    pub fn add_to(&mut self, attempt: &mut Attempt) {
        // A pass may rest on failures that were accepted. So does an XFAIL, whose symptoms are its own failure's.
        let (symptoms, tolerated_failure) = match attempt.verdict() {
            Verdict::Pass | Verdict::FlakyPass | Verdict::XPass => {
                self.replace_failure(None);
                (self.tolerated, self.tolerated.is_some())
            }
            Verdict::XFail => (self.failure, self.failure.is_some()),
            _ => (self.failure, self.tolerated.is_some()),
        };
        let mut symptoms = symptoms.unwrap_or_default();
        symptoms.out_of_memory |= self.passed_short && matches!(attempt.verdict(), Verdict::Pass | Verdict::FlakyPass);
        if symptoms.any() || tolerated_failure {
            (attempt.extra_mut().symptoms, attempt.extra_mut().tolerated_failure) = (symptoms, tolerated_failure);
        }
        if let Some(at) = self.failed_at.take().filter(|_| attempt.verdict().is_failure()) {
            attempt.extra_mut().failed_at = Some(at);
        }
    }
}
