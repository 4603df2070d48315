//! Starts a suite's first worker, which collects its cases, and meanwhile the others.

use super::crew::{Roster, Workers};
use super::launch::{Launcher, Role, Surroundings};
use super::protocol::{Collected, Details, Message, Order, Problem, distinct};
use super::worker::Worker;
use crate::backend::Target;
use crate::config::{self, Config, PytestSuite};
use crate::format::cases::attempt::Ending;
use crate::format::cases::find::time_to_list;
use crate::plan::{Sight, TestVariables};
use anyhow::{Context, Result, anyhow, bail};
use rlit_device::Kind;
use rlit_os::{self as os, Stop, Tree};
use std::sync::Arc;

/// pytest has shown what its arguments asked for, such as its fixtures, and run nothing.
#[derive(Debug)]
pub struct Shown {
    pub text: String,
    pub status: u8,
}

impl std::fmt::Display for Shown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "pytest's arguments ask it to run no test")
    }
}

impl std::error::Error for Shown {}

pub struct Collection {
    pub workers: Arc<Workers>,
    pub details: Details,
    pub problems: Vec<Problem>,
}

/// The cards to which the workers of a suite with no backends are likely to be leased, in turn.
fn likely_target(config: &Config, options: &config::Options) -> Option<Arc<Target>> {
    let machine = options.planned_on.as_ref().filter(|_| options.pytest.runs_tests && config.backends.is_empty())?;
    let target = machine.implied_targets().into_iter().next()?;
    target.devices.iter().any(|device| device.kind == Kind::Gpu).then_some(target)
}

pub fn collect(suite: &PytestSuite, config: &Config, options: &config::Options) -> Result<Collection> {
    // A collection that hangs must not outlive an rlit that is killed.
    os::prepare();
    let launcher = Launcher::new(suite, &config.env, options)?;
    let mut base = Surroundings { env: (*config.env).clone(), ..Surroundings::default() };
    options.given.add_to(&mut base.env);
    base.env.extend(options.hiding(&config.backends).into_iter().map(|(name, value)| (name.into(), value.into())));
    let backends = Vec::from_iter(config.backends.iter().map(Arc::as_ref));
    let emulation = options.planned_on.as_ref().and_then(|it| it.emulation_for_listing(&backends, &config.env));
    if let Some((words, pinning)) = emulation {
        base.wrapper = words;
        base.env.extend(pinning);
    }
    let (began, command) = (os::now(), launcher.line(launcher.arguments.iter().map(String::as_str)));
    let started = launcher.start(&base).with_context(|| format!("cannot run {command}"))?;

    // The devices are probed while Python starts. The plugin waits for its cards before it imports anything else.
    let target = likely_target(config, options);
    let own = TestVariables { of_config: &config.env, of_entry: None, of_rules: &[] };
    let place = |slot: usize| {
        let target = target.as_ref().filter(|target| own.choice(&target.devices[0]).is_empty());
        let on = |it: &Arc<Target>| {
            Sight::Reordered(it.allowed.clone()).placing(it, &[it.devices[slot % it.devices.len()].clone()], own)
        };
        let (placing, mut placed) = (target.map(on).unwrap_or_default(), base.clone());
        placed.env.extend(placing.iter().map(|(name, value)| (name.into(), value.into())));
        (placed, placing)
    };
    let (role, (placed, placing)) = (Role { is_first: true, workers: options.pytest.workers, slot: 0 }, place(0));
    let mut first = Worker::new(started, placed, role, 0);
    first.send(&launcher.setup(role, &base.env, &placing));

    let (tree, limit) = (Tree::default(), time_to_list(config));
    first.enter(&tree, limit);
    let (mut others, mut shared, mut only_shows) = (Vec::new(), String::new(), false);
    let mut collected: Box<Collected> = loop {
        match first.hear(&tree) {
            Ok(Message::Shows(())) => only_shows = true,
            Ok(Message::Refused(flag)) => bail!("pytest's {flag} is not supported: run pytest itself for that"),
            Ok(Message::Workers(count)) => {
                first.role.workers = count.filter(|&count| count > 0);
                let starts_ahead =
                    options.pytest.runs_tests && options.pytest.starts_ahead && config.backends.is_empty();
                for slot in 1..count.filter(|_| starts_ahead).unwrap_or(0) {
                    let (role, placed) = (Role { is_first: false, workers: count, slot }, place(slot).0);
                    // If it cannot start now, a later start will say why.
                    let Ok(started) = launcher.start(&placed) else { break };
                    let setup = launcher.setup(role, &placed.env, &[]);
                    others.push(Worker::new(started, placed, role, slot as u32));
                    others[slot - 1].send(&setup);
                }
            }
            Ok(Message::Shared(text)) => {
                others.iter_mut().for_each(|other| other.send(&Order::Shared(&text)));
                shared = text;
            }
            Ok(Message::Collected(collected)) => break collected,
            Ok(_) => {}
            Err(status) if only_shows && status >= 0 => {
                let text = String::from_utf8_lossy(&first.take_console()).into_owned();
                return Err(Shown { text, status: status as u8 }.into());
            }
            Err(status) => {
                let exceeded = limit.filter(|_| tree.stopped() == Some(Stop::TimedOut));
                return Err(not_collected(&command, &first.take_console(), Ending { status, exceeded }));
            }
        }
    };
    first.resident.leave(&tree);
    first.resident.set_idle(true);
    first.note_capturing(&collected);
    first.take_console();

    let details = collected.details.take().context("pytest did not describe its cases")?;
    let ids = distinct(collected.ids);
    first.places = Some(Ok((0..ids.len() as u32).collect()));
    let roster = Roster {
        ids,
        launcher,
        base,
        shared,
        size: first.role.workers,
        cards: target.map_or(1, |target| target.devices.len()),
        start_cost: os::since(began),
        time_to_start: limit,
        max_failures: Some(details.maxfail).filter(|&most| most > 0),
        has_reports: details.has_reports,
    };
    others.reverse();
    others.push(first);
    Ok(Collection { workers: Arc::new(Workers::new(roster, others)), details, problems: collected.problems })
}

fn not_collected(command: &str, console: &[u8], ending: Ending) -> anyhow::Error {
    let output = String::from_utf8_lossy(console);
    let how = match ending {
        Ending { exceeded: Some(limit), .. } => format!("it took over {} s", limit.as_secs()),
        Ending { status: ..0, .. } => format!("it was killed by {}", os::signal_name(-ending.status)),
        Ending { status, .. } => format!("it ended with status {status}"),
    };
    let advice = match output.contains("No module named pytest") {
        true => "\nInstall pytest 7 or later in that Python, or name the project's own with --python.",
        false => "",
    };
    anyhow!("`{command}` did not collect its cases: {how}\n{}{advice}", output.trim_end())
}
