//! The one test of a program that gave no cases.

use super::attempt::{Ending, Judge, log_of};
use super::find::ProgramFile;
use super::plan::{self, decide, excuse_for_no_device, on_backends};
use super::runtimes::Membership;
use crate::format::{Action, Context, Execution, Format, Instance, Member, Work, in_one_stage};
use crate::plan::features::asks_target;
use crate::plan::{Conditions, Planner};
use rlit_device::Device;
use rlit_os::{BoundedOutput, Stop};
use rlit_verdict::{Attempt, Verdict, decide_at_once};
use std::sync::Arc;

pub struct StandIn {
    pub membership: Membership,
    pub trouble: Trouble,
}

pub enum Trouble {
    NoCases(Arc<ProgramFile>),
    Unlisted {
        message: Arc<str>,
        /// The program said that it found no device.
        found_no_device: bool,
    },
}

impl Format for StandIn {
    fn instances(&self, plain: Instance, planner: &Planner) -> Vec<Instance> {
        let (config, script) = (plain.test.config(), plain.script().unwrap_or_default());
        let conditions = Conditions::of(&script, &plain.rules);
        let asks = || conditions.all().flat_map(|it| it.expr.atoms()).any(|atom| asks_target(atom, config));
        let backends = self.membership.backends(config, asks);
        on_backends(plain, backends, planner)
    }

    fn plan(&self, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
        decide(instance, false, planner, |candidate| match &self.trouble {
            Trouble::NoCases(file) => {
                let work = WholeProgram { file: file.clone(), no_device: excuse_for_no_device(candidate) };
                plan::run(candidate, Arc::new(work), false, planner)
            }
            Trouble::Unlisted { message, found_no_device } => {
                let mut attempt = Attempt::new(Verdict::Fail, "");
                let no_device = excuse_for_no_device(candidate).filter(|_| *found_no_device);
                attempt.extra_mut().lacked_device = no_device.map(Into::into);
                Action::Decided(
                    decide_at_once(attempt, candidate.expects_failure()).last.verdict().clone(),
                    message.clone(),
                )
            }
        })
    }
}

/// Runs a program that lists no cases. It may still fail, as when its `main` does checks of its own.
struct WholeProgram {
    file: Arc<ProgramFile>,
    no_device: Option<Arc<str>>,
}

impl WholeProgram {
    fn run(&self, context: &Context<'_>, devices: &[Arc<Device>]) -> Attempt {
        let (command, Member { instance, job }) = (plan::command(&self.file, context, devices), context.first());
        let sink = BoundedOutput::new(context.options.output_limit, None);
        let (status, sinks) = match context.tree.run_into(&command.argv, &command.env, None, [sink]) {
            Ok(ran) => ran,
            Err(error) => {
                return Attempt::new(Verdict::Unresolved, format!("cannot run {}: {error}\n", command.line()));
            }
        };
        let output = Vec::from_iter(sinks.into_iter().flat_map(|sink| sink.finish().text));
        let exceeded = job.time_limit().filter(|_| context.tree.stopped() == Some(Stop::TimedOut));
        let ending = Ending { status, exceeded };
        let verdict =
            if status == 0 { Verdict::Skipped("the program lists no cases".into()) } else { ending.verdict() };
        let log = [log_of(&command.line(), &output), ending.describe().into_bytes()].concat();
        Judge(instance.test.config()).attempt(verdict, log, &output, self.no_device.as_ref())
    }
}

impl Work for WholeProgram {
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a> {
        in_one_stage(move |devices, observer| observer.ended(0, self.run(&context, devices)))
    }

    fn commands(&self, member: Member<'_>, devices: &[Arc<Device>]) -> String {
        plan::explain(&self.file, member, devices, |command| command.line())
    }
}
