//! From the flags as typed to each module's options. Nothing outside `cli` sees a flag.

use super::flags::Flags;
use crate::config::Order;
use crate::plan::{self, Mode, Planner};
use crate::{backend, config, format, report, run};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::collections::BTreeMap;

/// lit's size for one block of output in a log.
const OUTPUT_LIMIT: usize = 10240;

fn list(text: &Option<String>, separator: char) -> impl Iterator<Item = String> {
    text.iter().flat_map(move |text| text.split(separator)).filter(|item| !item.is_empty()).map(str::to_owned)
}

impl Flags {
    pub fn order(&self) -> Order {
        let is_seeded = self.selection.seed.is_some() && self.selection.order == Order::Smart;
        if self.selection.shuffle || is_seeded { Order::Random } else { self.selection.order }
    }

    fn parameters(&self) -> BTreeMap<String, String> {
        let pairs = self.params.iter().map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// An empty variable counts as unset.
    pub fn backends(&self) -> Option<Vec<String>> {
        let names: Vec<_> = list(&self.devices.backend, ',').map(|name| name.trim().to_owned()).collect();
        (!names.is_empty()).then_some(names)
    }

    /// `--run-shard` and `--num-shards`.
    pub fn lit_shard(&self) -> Result<Option<report::Shard>> {
        match (self.selection.run_shard, self.selection.num_shards) {
            (None, None) => Ok(None),
            (Some(index), Some(count)) => {
                ensure!(index <= count, "--run-shard must be between 1 and --num-shards (inclusive)");
                Ok(Some(report::Shard { index: index.get(), count: count.get() }))
            }
            _ => bail!("--num-shards and --run-shard must be used together"),
        }
    }

    pub fn config_options(&self, quiet: bool) -> config::Options {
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
            valgrind_args: execution.vg_arg.clone(),
            per_test_coverage: execution.per_test_coverage,
            gtest_sharding: !execution.no_gtest_sharding,
            update_tests: execution.update_tests,
            order: self.order(),
            xfail: list(&selection.xfail, ';').collect(),
            xfail_not: list(&selection.xfail_not, ';').collect(),
            unsupported_not: list(&selection.unsupported_not, ';').collect(),
            exclude_xfail: selection.exclude_xfail,
        }
    }

    pub fn planner(&self, mode: Mode) -> Result<Planner> {
        self.planner_on(self.devices.device.as_deref(), mode)
    }

    /// With `filter` in place of `--device`.
    pub fn planner_on(&self, filter: Option<&str>, mode: Mode) -> Result<Planner> {
        let filter = filter.filter(|filter| !filter.is_empty());
        let devices =
            filter.map(|filter| filter.parse().map_err(|cause| anyhow!("--device {filter}: {cause}"))).transpose()?;
        let backends = self.backends();
        let names = |text| list(text, ';').collect();
        let rules = self.selection.rules.iter().map(|file| config::read_rules(file, &self.config_options(false)));
        let rules = rules.collect::<Result<Vec<_>>>()?;
        let options = plan::Options {
            mode,
            backends_chosen: backends.is_some(),
            pin_all: backends.is_some() || devices.is_some() || self.devices.each_device,
            each_device: self.devices.each_device,
            xfail: names(&self.selection.xfail),
            xfail_not: names(&self.selection.xfail_not),
            unsupported: names(&self.selection.unsupported),
            unsupported_not: names(&self.selection.unsupported_not),
            exclude_xfail: self.selection.exclude_xfail,
            no_execute: self.execution.no_execute,
            forward_slashes: self.parameters().get("use_normalized_slashes").is_some_and(|value| !value.is_empty()),
            builtin_tools: self.execution.builtin_tools,
            rules: config::Rules::default().with(rules.into_iter().flatten()),
        };
        let (each_device, archs, build_only) = (self.devices.each_device, self.ci.archs(), mode == Mode::BuildOnly);
        let machine = backend::Machine::new(backend::Selection { backends, devices, each_device, archs, build_only });
        Ok(Planner::new(machine, options))
    }

    pub fn run_options(&self, planner: &Planner, tests: usize) -> Result<run::Options> {
        let execution = &self.execution;
        let workers = self.workers.or_else(|| (tests > 1).then(std::thread::available_parallelism)?.ok());
        let output_limit = self.parameters().get("output_limit").map(|limit| limit.parse()).transpose();
        Ok(run::Options {
            workers: workers.map_or(1, usize::from),
            max_failures: execution.max_failures.map(usize::from),
            max_time: execution.max_time.map(|seconds| std::time::Duration::from_secs(seconds.get().into())),
            device_wait: self.devices.device_wait,
            retries: execution.retries.into(),
            stress: execution.stress.map(u32::from),
            reorder: self.order() == Order::Smart,
            record_history: !execution.skip_test_time_recording,
            learned: Default::default(),
            execute: format::Options {
                builtin_tools: execution.builtin_tools,
                hiding: planner.machine.hiding(),
                valgrind: self.valgrind(),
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
