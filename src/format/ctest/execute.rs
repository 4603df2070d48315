//! Runs an entry as one process, the way CTest does, and judges it by CTest's rules.

use super::cards::Placed;
use super::entry::{self, Changes, Entry};
use super::junit;
use super::output::{Collected, MATCH_BYTES, Output, Text};
use super::properties::Properties;
use super::resources::Grant;
use super::spec::Spec;
use crate::format::{CacheSettings, Context, Execution, Member, Work, in_one_stage};
use parking_lot::Mutex;
use rlit_base::symptom::Symptoms;
use rlit_device::Device;
use rlit_os::{self as os, BoundedOutput, Env, Stop, Tree};
use rlit_shell::quote;
use rlit_verdict::{Attempt, Verdict};
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// Why a disabled entry is UNSUPPORTED.
pub const DISABLED: &str = "the test is DISABLED";

/// The plan of an entry that has a process to itself.
#[derive(Clone)]
pub struct Process {
    pub entry: Arc<Entry>,
    pub time_limit: Option<Duration>,
    /// Another entry waits for this one.
    pub keeps_background: bool,
    /// Under `--by-case`, why the entry is still one process.
    pub why_whole: Option<Arc<str>>,
    /// What its last attempt left running, if that ran out of memory. It would be in the way of a rerun.
    left_when_short: Arc<Mutex<Option<Tree>>>,
}

impl Work for Process {
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a> {
        in_one_stage(move |devices, observer| observer.ended(0, self.run(&context, context.first(), devices)))
    }

    fn against_warmth(&self) -> Option<&'static str> {
        self.entry.properties.will_fail.then_some("it is expected to fail")
    }

    fn commands(&self, member: Member<'_>, devices: &[Arc<Device>]) -> String {
        let argv = self.entry.argv().unwrap_or_else(|_| self.entry.command.iter().map(OsString::from).collect());
        let why_whole = self.why_whole.iter().map(|why| format!("# It is not divided into cases, because {why}\n"));
        why_whole.chain([self.explain(member, devices, &quoted(&argv))]).collect()
    }

    fn folder(&self, _: &crate::format::Test) -> PathBuf {
        self.entry.folder()
    }

    fn surroundings(&self, context: &Context<'_>, devices: &[Arc<Device>]) -> (PathBuf, Env) {
        let changes = self.prepare(context, context.first(), devices).map(|(_, changes)| changes);
        (self.entry.folder(), entry::apply(&changes.unwrap_or_default(), &self.entry.tree.env))
    }

    fn cache_settings(&self) -> Result<CacheSettings, &'static str> {
        let properties = &self.entry.properties;
        let has_fixture = !properties.fixtures_setup.is_empty() || !properties.fixtures_cleanup.is_empty();
        if has_fixture || self.keeps_background || !properties.depends.is_empty() {
            return Err("a fixture or DEPENDS links it to another test");
        }
        // `commands` shows the other properties.
        let after_match = properties.timeout_after_match.as_ref();
        let after_match = after_match.map(|it| (it.limit, Vec::from_iter(it.expressions.iter().map(|it| &it.text))));
        let others = format!("{:?}", (self.time_limit, after_match, &properties.resource_groups));
        Ok(CacheSettings { others, ..CacheSettings::default() })
    }
}

impl Process {
    pub fn new(
        entry: Arc<Entry>,
        time_limit: Option<Duration>,
        keeps_background: bool,
        why_whole: Option<Arc<str>>,
    ) -> Self {
        Process { entry, time_limit, keeps_background, why_whole, left_when_short: Arc::default() }
    }

    /// A line that runs `command` as the entry would be run, after a comment for each property that judges it.
    pub fn explain(&self, member: Member<'_>, devices: &[Arc<Device>], command: &str) -> String {
        let (entry, properties) = (&self.entry, &self.entry.properties);
        let lists = [
            ("PASS", properties.pass_expressions.as_deref().unwrap_or_default()),
            ("FAIL", &properties.fail_expressions),
            ("SKIP", &properties.skip_expressions),
        ];
        let mut comments = Vec::new();
        for (kind, list) in lists {
            comments
                .extend(list.iter().map(|it| format!("{kind}_REGULAR_EXPRESSION: {}", it.text.replace('\n', "\\n"))));
        }
        comments.extend(properties.skip_return_code.map(|code| format!("SKIP_RETURN_CODE: {code}")));
        comments.extend(properties.will_fail.then(|| "WILL_FAIL".to_owned()));
        comments.extend(entry.argv().err().map(|cause| format!("It cannot run now: {cause}")));
        let line =
            self.changes(member, devices, &[], |ids| entry.tree.resources.preview(&properties.resource_groups, ids));
        let line = line.map(|(_, changes)| command_line(entry, &changes, command));
        let line = line.unwrap_or_else(|cause| format!("# It cannot run: {cause}"));
        comments.iter().map(|comment| format!("# {comment}\n")).chain([line + "\n"]).collect()
    }

    pub fn time_limit(&self, context: &Context<'_>) -> Option<Duration> {
        self.time_limit.map(|limit| context.options.lengthened(limit))
    }

    /// The resources that `acquire` finds among the ids of the entry's cards, and what the entry, its rules, those
    /// resources and its lease change in the caller's environment.
    fn changes<'a>(
        &self,
        member: Member<'_>,
        leased: &[Arc<Device>],
        hiding: &[(String, String)],
        acquire: impl FnOnce(&[Vec<String>]) -> Result<Grant<'a>, String>,
    ) -> Result<(Grant<'a>, Changes), String> {
        let own = self.entry.environment_changes();
        let placed = own.as_ref().ok().and_then(|own| Placed::new(&self.entry, member, leased, own));
        let grant = acquire(&placed.as_ref().map(Placed::id_sets).unwrap_or_default())?;
        let as_change = |(name, value): &(String, String)| (name.into(), Some(value.into()));
        let of_cards = placed.map_or_else(|| hiding.iter().map(as_change).collect(), |placed| placed.changes(hiding));
        let mut changes = own?;
        // What is only passed on may be a secret, and the changes are shown in the log.
        let is_inherited = |(name, value): &(String, String)| {
            let of_tree = self.entry.tree.env.get(std::ffi::OsStr::new(name));
            of_tree.is_some_and(|it| it == &**value) && std::env::var_os(name).as_ref() == of_tree
        };
        let of_rules = member.instance.rules.env().iter();
        let of_rules = Vec::from_iter(
            of_rules.filter(|it| !is_inherited(it) || changes.contains_key(std::ffi::OsStr::new(&it.0))),
        );
        changes.extend(of_rules.into_iter().chain(&grant.variables).map(as_change).chain(of_cards));
        Ok((grant, changes))
    }

    /// Waits for the entry's resources. Returns them with its variables, or else the attempt that says why it cannot run.
    pub fn prepare(
        &self,
        context: &Context<'_>,
        member: Member<'_>,
        leased: &[Arc<Device>],
    ) -> Result<(Grant<'_>, Changes), Attempt> {
        let properties = &self.entry.properties;
        // The clock stops during the wait. Only a new limit clears the timeout of a batch's earlier process.
        context.tree.set_time_limit(Some(Duration::from_secs(3600)));
        context.tree.set_time_limit(None);
        let mut lacks_resources = false;
        let acquire = |ids: &[Vec<String>]| {
            let grant = self.entry.tree.resources.acquire(&properties.resource_groups, ids, &context.tree);
            grant.inspect_err(|_| lacks_resources = true)
        };
        let (grant, mut changes) = match self.changes(member, leased, &context.options.hiding, acquire) {
            Ok(prepared) => prepared,
            Err(cause) if lacks_resources && properties.skips_without_resources => {
                return Err(Attempt::new(Verdict::Skipped(cause.as_str().into()), cause));
            }
            Err(cause) => return Err(not_run(&cause)),
        };
        if !leased.is_empty() {
            let (name, value) = context.lease_variable();
            changes.insert(name.into(), Some(value.into()));
        }
        Ok((grant, changes))
    }

    pub fn run(&self, context: &Context<'_>, member: Member<'_>, leased: &[Arc<Device>]) -> Attempt {
        self.try_run(context, member, leased).unwrap_or_else(|attempt| attempt)
    }

    fn try_run(&self, context: &Context<'_>, member: Member<'_>, leased: &[Arc<Device>]) -> Result<Attempt, Attempt> {
        let (entry, properties, tree) = (&*self.entry, &self.entry.properties, &context.tree);
        let config = member.instance.test.config();
        if properties.disabled {
            entry.check_if_disabled().map_err(|cause| not_run(&cause))?;
            return Ok(Attempt::new(Verdict::Unsupported(DISABLED.into()), DISABLED));
        }
        if let Some(left) = self.left_when_short.lock().take() {
            left.end();
        }
        // As under CTest, a lack of resources is found before a missing program.
        let (_grant, changes) = self.prepare(context, member, leased)?;
        let argv = entry.argv().map_err(|cause| not_run(&cause))?;
        let argv = [context.before_program(), argv].concat();
        if let Some((name, grace)) = &properties.timeout_signal {
            let signal = os::signal_number(name);
            let signal = signal.ok_or_else(|| not_run(&format!("its TIMEOUT_SIGNAL_NAME {name} is not supported")))?;
            tree.set_timeout_signal(signal, *grace);
        }

        let began = os::now();
        tree.set_time_limit(self.time_limit(context));
        let (status, output) = spawn(entry, &argv, &entry::apply(&changes, &config.env), context)
            .map_err(|error| not_run(&format!("cannot start {}: {error}", argv[0].display())))?;
        let elapsed = os::since(began);
        let (verdict, remark) = match tree.stopped() {
            Some(Stop::TimedOut) => (Verdict::Timeout, self.timeout_remark(&output, context)),
            _ => self.take_generated_spec(judge(properties, status, &output.text)),
        };
        // An entry that passes may have found its card full, and left its work undone.
        let symptoms = match verdict {
            Verdict::Pass if leased.is_empty() => Symptoms::default(),
            Verdict::Pass | Verdict::Fail | Verdict::Skipped(_) => {
                Symptoms::in_output(&output.excerpt, config.out_of_memory_patterns.as_deref())
            }
            _ => Symptoms::default(),
        };
        if tree.stopped().is_none()
            && let Some(left) = tree.hand_over()
        {
            *self.left_when_short.lock() = (verdict != Verdict::Pass && symptoms.out_of_memory).then(|| left.clone());
            entry.tree.background.lock().push(left);
        }
        let settings = &entry.tree.settings;
        let as_ctest = settings.writes_junit.then(|| junit::account(entry, &verdict, status, &output));
        let keep = settings.log_bytes(verdict.is_failure(), context.options.output_limit);
        let shown = if keep < settings.collected_bytes() { shortened(&output.excerpt, keep) } else { output.excerpt };
        let mut attempt =
            Attempt::new(verdict, log(&command_line(entry, &changes, &quoted(&argv)), status, &remark, &shown));
        attempt.elapsed = elapsed;
        if let Some(account) = as_ctest {
            attempt.extra_mut().as_ctest = Some(Box::new(account));
        }
        if symptoms != Symptoms::default() {
            attempt.extra_mut().symptoms = symptoms;
        }
        if *attempt.verdict() == Verdict::Pass && status != 0 {
            attempt.extra_mut().tolerated_failure = true;
        }
        for measured in &properties.measurement {
            attempt.extra_mut().metrics.insert(measured.measurement.clone(), measured.value.as_str().into());
        }
        Ok(attempt)
    }

    /// Reads the resource spec file that an entry which passed was to write. The entry fails if that cannot be done.
    fn take_generated_spec(&self, judged: (Verdict, String)) -> (Verdict, String) {
        let file = self.entry.properties.generated_spec_file.as_ref().filter(|_| judged.0 == Verdict::Pass);
        match file.map(|file| Spec::read(&self.entry.tree.root.join(file))) {
            Some(Ok(spec)) => self.entry.tree.resources.set_spec(spec),
            Some(Err(error)) => return (Verdict::Fail, format!("{error:#}")),
            None => {}
        }
        judged
    }

    fn timeout_remark(&self, output: &Collected, context: &Context<'_>) -> String {
        let after_match = self.entry.properties.timeout_after_match.as_ref().filter(|_| output.limit_was_replaced);
        let limit = after_match.map_or(self.time_limit, |it| it.limit).unwrap_or_default();
        let seconds = context.options.lengthened(limit).as_secs_f64();
        format!("Reached timeout of {seconds} seconds{}", if after_match.is_some() { " after a match" } else { "" })
    }
}

/// CTest counts an entry that it could not start as a failure, whatever `WILL_FAIL` says.
fn not_run(cause: &str) -> Attempt {
    Attempt::new(Verdict::Unresolved, format!("{} {cause}\n", junit::NOT_STARTED))
}

fn spawn(entry: &Entry, argv: &[OsString], env: &Env, context: &Context<'_>) -> io::Result<(i32, Collected)> {
    /// "Exec format error", which has this number on every Unix.
    const ENOEXEC: i32 = 8;
    let run = |argv: &[OsString]| {
        let output = Output::new(&entry.properties, entry.tree.settings.collected_bytes(), context);
        context.tree.run_into(argv, env, Some(&entry.folder()), [output])
    };
    let (status, mut outputs) = match run(argv) {
        // CTest, like a shell, runs a script that has no `#!` line with `sh`.
        Err(error) if cfg!(unix) && error.raw_os_error() == Some(ENOEXEC) => run(&[&["/bin/sh".into()], argv].concat()),
        ended => ended,
    }?;
    Ok((status, outputs.remove(0).finish()))
}

/// The verdict of an entry that ended in time, and a remark on it for the log.
fn judge(properties: &Properties, status: i32, text: &Text) -> (Verdict, String) {
    let skipped = |why: String| (Verdict::Skipped(why.as_str().into()), why);
    if status < 0 {
        return (Verdict::Fail, format!("The program was killed by {}", os::signal_name(status.wrapping_neg())));
    } else if text.overflowed {
        let limit = MATCH_BYTES >> 20;
        return (Verdict::Unresolved, format!("The output is over the limit of {limit} MiB for matching expressions"));
    } else if let Some(expression) = text.first_match(&properties.skip_expressions) {
        return skipped(format!("its output matches the SKIP_REGULAR_EXPRESSION {expression}"));
    } else if properties.skip_return_code == Some(status) {
        return skipped(format!("it exited with its SKIP_RETURN_CODE, {status}"));
    }
    let (succeeded, mut remark) = match (text.first_match(&properties.fail_expressions), &properties.pass_expressions) {
        (Some(expression), _) => (false, format!("The output matches the FAIL_REGULAR_EXPRESSION {expression}\n")),
        (None, Some(wanted)) if text.first_match(wanted).is_none() => {
            let wanted: Vec<_> = wanted.iter().map(|it| it.text.as_str()).collect();
            (false, format!("The output matches no PASS_REGULAR_EXPRESSION: {}\n", wanted.join(" ; ")))
        }
        (None, Some(_)) => (true, String::new()),
        (None, None) => (status == 0, String::new()),
    };
    if properties.will_fail {
        remark +=
            if succeeded { "WILL_FAIL is set, but the test did not fail" } else { "WILL_FAIL expects this failure" };
    }
    (if succeeded == properties.will_fail { Verdict::Fail } else { Verdict::Pass }, remark)
}

fn shortened(output: &[u8], keep: usize) -> Vec<u8> {
    let mut bounded = BoundedOutput::new(keep, None);
    bounded.push(output);
    bounded.finish().text
}

fn log(command: &str, status: i32, remark: &str, output: &[u8]) -> Vec<u8> {
    let mut log = format!("Exit Code: {status}\n").into_bytes();
    if !remark.is_empty() {
        log.extend(format!("{}\n", remark.trim_end()).bytes());
    }
    log.extend(format!("\nCommand:\n--\n{command}\n--\n").bytes());
    if !output.is_empty() {
        log.extend([b"Command Output:\n--\n", output.strip_suffix(b"\n").unwrap_or(output), b"\n--\n"].concat());
    }
    log
}

fn quoted(words: &[OsString]) -> String {
    Vec::from_iter(words.iter().map(|word| quote(&word.to_string_lossy()).into_owned())).join(" ")
}

/// A line for a shell that runs `command` in the entry's folder, with `changes`.
fn command_line(entry: &Entry, changes: &Changes, command: &str) -> String {
    let removed = changes.iter().filter(|(_, value)| value.is_none());
    let mut words: Vec<OsString> = removed.flat_map(|(name, _)| ["-u".into(), name.clone()]).collect();
    words.extend(changes.iter().filter_map(|(name, value)| Some([&**name, value.as_ref()?].join("=".as_ref()))));
    let env = if words.is_empty() { String::new() } else { format!("env {} ", quoted(&words)) };
    format!("cd {} && {env}{command}", quote(&entry.folder().to_string_lossy()))
}
