//! From the flags as typed to each module's options. Nothing outside `cli` sees a flag.

use super::flags::Flags;
use super::forward::Typed;
use crate::backend;
use crate::config;
use crate::config::Order;
use crate::format;
use crate::format::ctest::Question;
use crate::invocation::{Filters, Invocation, Listing, Planning, Task};
use crate::report;
use crate::run;
use anyhow::{Context, Result, anyhow, bail, ensure};
use rlit_base::diag;
use rlit_script::compile_regex;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;

/// lit's size for one block of output in a log.
const OUTPUT_LIMIT: usize = 10240;

fn list(text: &Option<String>, separator: char) -> impl Iterator<Item = String> {
    text.iter().flat_map(move |text| text.split(separator)).filter(|item| !item.is_empty()).map(str::to_owned)
}

impl Flags {
    pub fn invocation(&self, report: report::Options, quiet: bool) -> Result<Invocation> {
        Ok(Invocation {
            paths: self
                .cause
                .default_paths()
                .filter(|_| self.paths.is_empty() && self.pytest.is_none())
                .unwrap_or_else(|| self.paths.clone()),
            config: self.config_options(quiet),
            filters: self.filters()?,
            planning: self.planning()?,
            workers: self.workers()?,
            report,
            write_inputs: self.cache.write_inputs.clone(),
            ci: self.ci.options(self.lit_shard()?)?,
            particular_flags: Vec::new(),
        })
    }

    pub fn task(&self, invocation: &Invocation, typed: &Typed) -> Result<Task> {
        let (modes, paths) = (&self.modes, &self.paths);
        Ok(if let Some(question) = self.question_for_ctest(typed)? {
            Task::AskCTest(question)
        } else if modes.init {
            ensure!(paths.len() <= 1, "--init takes one folder");
            Task::Init(paths.first().cloned().unwrap_or_else(|| ".".into()))
        } else if modes.convert {
            ensure!(paths.len() == 1, "--convert takes one path");
            Task::Convert(paths[0].clone())
        } else if modes.show_devices {
            Task::ShowDevices { json: modes.json }
        } else if modes.check_devices {
            Task::CheckDevices
        } else if modes.show_tests && modes.json {
            Task::Forecast
        } else if modes.show_suites || modes.show_tests {
            let selects = invocation.selects_beyond_lit();
            Task::List(Listing::Tree { suites: modes.show_suites, tests: modes.show_tests, selects })
        } else if modes.show_used_features {
            Task::List(Listing::UsedFeatures)
        } else if modes.lint {
            Task::Lint
        } else if modes.explain {
            Task::Explain(Box::new(self.run_options()?))
        } else {
            self.task_that_runs_tests(invocation, typed)?
        })
    }

    /// What `-N` and its kin ask of ctest, with the flags that change how it answers.
    fn question_for_ctest(&self, typed: &Typed) -> Result<Option<Question>> {
        let (presets, output) = (self.ctest.preset_listing(), &self.output.ctest);
        let is_of_presets = presets.is_some();
        let Some(mut args) = presets.or_else(|| self.ctest.tree_listing()) else { return Ok(None) };
        args.extend([(self.output.live, "-V"), (output.silent, "-Q")].iter().filter(|it| it.0).map(|it| it.1.into()));
        if let Some(file) = &output.output_log {
            args.extend(["-O".into(), std::path::absolute(file)?.into()]);
        }
        if let Ok(Some(for_tests)) = typed.effective.try_get_raw("test_arg") {
            args.extend(["--".as_ref()].into_iter().chain(for_tests).map(Into::into));
        }
        Ok(Some(Question { args, is_of_presets }))
    }

    fn task_that_runs_tests(&self, invocation: &Invocation, typed: &Typed) -> Result<Task> {
        let selection = &self.selection;
        if selection.incremental {
            report::print("WARNING: --incremental is deprecated. Failing tests now always run first.\n");
        }
        let local = [("rerun-failed", selection.rerun_failed), ("filter-failed", selection.filter_failed)];
        if let Some((flag, _)) = local.iter().find(|(_, is_given)| *is_given && self.ci.makes_jobs()) {
            bail!("--{flag} depends on this machine, so it cannot be passed on to jobs");
        }
        if let Some(task) = self.cause_task(typed)? {
            return Ok(task);
        }
        Ok(match self.ci.task(invocation, typed)? {
            Some(task) => task,
            None if self.modes.watch => {
                Task::Watch(typed.args.iter().filter(|arg| *arg != "--watch").cloned().collect())
            }
            None => Task::Test(Box::new(self.run_options()?)),
        })
    }

    /// `-j`, unless it has one of the forms that only ctest knows.
    pub fn worker_count(&self) -> Option<NonZeroUsize> {
        self.workers.as_ref()?.parse().ok()
    }

    /// lit's variable says how many cores there are. Unlike `-j`, it does not say that tests may overlap.
    fn workers(&self) -> Result<Option<NonZeroUsize>> {
        let is_open = self.workers.as_deref().is_none_or(|level| level == "auto");
        let variable = std::env::var_os("LIT_MAX_WORKERS").filter(|text| !text.is_empty() && is_open);
        let Some(text) = variable else { return Ok(self.worker_count()) };
        let count = text.to_str().and_then(|text| text.parse().ok());
        Ok(Some(count.with_context(|| format!("LIT_MAX_WORKERS={}: expected a number above 0", text.display()))?))
    }

    fn ctest_options(&self) -> config::CTestOptions {
        let flags = &self.selection;
        let lists = [&flags.xfail, &flags.xfail_not, &flags.unsupported, &flags.unsupported_not];
        config::CTestOptions {
            parallel_level: self.workers.clone(),
            named: lists.into_iter().flat_map(|names| list(names, ';')).collect(),
            rule_files: flags.rules.clone(),
            writes_junit: self.output.ctest.output_junit.is_some(),
            ..self.ctest.options(flags.rerun_failed)
        }
    }

    fn order(&self) -> Order {
        let is_seeded = self.selection.seed.is_some() && self.selection.order == Order::Smart;
        if self.selection.shuffle || is_seeded { Order::Random } else { self.selection.order }
    }

    fn parameters(&self) -> BTreeMap<String, String> {
        let pairs = self.params.iter().map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// An empty variable counts as unset.
    fn backends(&self) -> Option<Vec<String>> {
        let names: Vec<_> = list(&self.devices.backend, ',').map(|name| name.trim().to_owned()).collect();
        (!names.is_empty()).then_some(names)
    }

    /// `--run-shard` and `--num-shards`.
    fn lit_shard(&self) -> Result<Option<report::Shard>> {
        match (self.selection.run_shard, self.selection.num_shards) {
            (None, None) => Ok(None),
            (Some(index), Some(count)) => {
                ensure!(index <= count, "--run-shard must be between 1 and --num-shards (inclusive)");
                Ok(Some(report::Shard { index: index.get(), count: count.get() }))
            }
            _ => bail!("--num-shards and --run-shard must be used together"),
        }
    }

    fn config_options(&self, quiet: bool) -> config::Options {
        let (execution, selection) = (&self.execution, &self.selection);
        config::Options {
            params: self.parameters(),
            path: execution.path.clone(),
            prefix: self.config_prefix.clone(),
            python: self.python.clone(),
            timeout: execution.timeout,
            max_retries: execution.max_retries_per_test.map(|count| count.get().into()),
            no_execute: execution.no_execute,
            debug: execution.debug,
            quiet,
            valgrind: execution.vg,
            valgrind_leak_check: execution.vg_leak,
            observe: self.may_observe(),
            valgrind_args: execution.vg_arg.clone(),
            per_test_coverage: execution.per_test_coverage,
            gtest_sharding: !execution.no_gtest_sharding,
            update_tests: execution.update_tests,
            order: self.order(),
            xfail: list(&selection.xfail, ';').collect(),
            xfail_not: list(&selection.xfail_not, ';').collect(),
            unsupported_not: list(&selection.unsupported_not, ';').collect(),
            exclude_xfail: selection.exclude_xfail,
            given: self.given.resolve(self.ci.makes_jobs()).into(),
            ctest: self.ctest_options(),
            pytest: config::PytestOptions {
                arguments: self.pytest.clone(),
                workers: self
                    .workers
                    .as_ref()
                    .map(|_| self.worker_count().map_or_else(rlit_os::usable_cores, usize::from))
                    .filter(|&count| count > 1),
                is_live: self.output.live,
                ..Default::default()
            },
            ..config::Options::default()
        }
    }

    fn filters(&self) -> Result<Filters> {
        let flags = &self.selection;
        let regex = |flag: &str, pattern: &str| compile_regex(pattern).map_err(|cause| anyhow!("{flag}: {cause}"));
        let in_any_case =
            |flag, pattern: &Option<String>| pattern.as_ref().map(|it| regex(flag, &format!("(?i){it}"))).transpose();
        let each = |flag, patterns: &[String]| patterns.iter().map(|it| regex(flag, it)).collect::<Result<Vec<_>>>();
        if flags.seed.is_some() && self.order() != Order::Random {
            diag::warn("--seed has no effect on this --order");
        }
        if self.ctest.schedule_random_seed.is_some() && self.order() != Order::Random {
            diag::warn("--schedule-random-seed has no effect without --schedule-random");
        }
        Ok(Filters {
            name: in_any_case("--filter", &flags.filter)?,
            name_out: in_any_case("--filter-out", &flags.filter_out)?,
            labels: each("--label", &flags.label)?,
            labels_out: each("--label-out", &flags.label_out)?,
            only_failed: flags.filter_failed,
            rerun_failed: flags.rerun_failed,
            changed_tests: flags.changed_tests.clone(),
            allow_empty: flags.allow_empty_runs,
            seed: flags.seed.or(self.ctest.schedule_random_seed),
            max_tests: flags.max_tests,
        })
    }

    fn planning(&self) -> Result<Planning> {
        let filter = self.devices.device.as_deref().filter(|filter| !filter.is_empty());
        let devices = filter.map(|filter| filter.parse().map_err(|cause| anyhow!("--device {filter}: {cause}")));
        Ok(Planning {
            mode: self.ci.mode,
            targets: backend::Selection {
                backends: self.backends(),
                devices: devices.transpose()?,
                each_device: self.devices.each_device,
                archs: self.ci.arch.clone(),
                ..backend::Selection::default()
            },
            unsupported: list(&self.selection.unsupported, ';').collect(),
            rules: self.selection.rules.clone(),
            builtin_tools: self.execution.builtin_tools.into(),
        })
    }

    /// `invocation` fills in the number of workers, the limits of CTest trees, the hidden cards and what `--timings` knows.
    pub fn run_options(&self) -> Result<run::Options> {
        let execution = &self.execution;
        let output_limit = self.parameters().get("output_limit").map(|limit| limit.parse()).transpose();
        let is_auto = self.workers.as_deref() == Some("auto");
        Ok(run::Options {
            workers: 1,
            splits_programs: self.workers.is_some() && !is_auto && self.worker_count() != Some(NonZeroUsize::MIN),
            overlaps: is_auto && crate::tasks::overlap::is_possible(),
            builds_only: false,
            max_failures: execution.max_failures.map(usize::from),
            max_time: execution.max_time.map(|seconds| std::time::Duration::from_secs(seconds.get().into())),
            stops_on_failure: self.ctest.stop_on_failure,
            stop_at: None,
            max_load: None,
            repeat: self.ctest.repeat,
            device_wait: self.devices.device_wait,
            retries: execution.retries.into(),
            stress: execution.stress.map(u32::from),
            reorder: self.order() == Order::Smart,
            record_history: !execution.skip_test_time_recording && !self.cause.is_used(),
            learned: Default::default(),
            cache: self.cache_options()?,
            wants_sources: self.wants_sources(),
            timetable: None,
            warm: !execution.no_warm && !self.cause.is_used(),
            execute: format::Options {
                builtin_tools: execution.builtin_tools.into(),
                hiding: Vec::new(),
                valgrind: self.valgrind(),
                wrapper: self.wrapper()?,
                seed: None,
                no_execute: execution.no_execute,
                output_limit: output_limit.context("-D output_limit needs a number of bytes")?.unwrap_or(OUTPUT_LIMIT),
                update_tests: execution.update_tests,
                temporary: Default::default(),
            },
        })
    }

    fn valgrind(&self) -> Vec<std::ffi::OsString> {
        let execution = &self.execution;
        let command = "valgrind -q --run-libc-freeres=no --tool=memcheck --trace-children=yes --error-exitcode=123";
        let leaks = if execution.vg_leak { "--leak-check=full" } else { "--leak-check=no" };
        let words = command.split(' ').chain([leaks]).chain(execution.vg_arg.iter().map(String::as_str));
        words.filter(|_| execution.vg).map(Into::into).collect()
    }
}
