//! What a tree's own files and ctest's flags say about a run as a whole.

use super::listing::{self, Listing, TEST_FILE, Version};
use crate::config::{self, OutputLimits, Truncation};
use anyhow::{Context, Result, bail};
use rlit_base::diag;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// ctest's limits for the output of an entry that passed, and of any other.
const PASSED_BYTES: usize = 1 << 10;
const FAILED_BYTES: usize = 300 << 10;

/// The most of an entry's output that is kept where there is no limit, or where the limit may yet be lifted.
const MOST_BYTES: usize = 16 << 20;

/// From this version on, ctest reads its settings before it goes to a preset's tree, so that tree's do not apply.
const SETTINGS_BEFORE_PRESET: Version = Version(4, 0);

const DAY: u64 = 24 * 3600;

/// The settings of `DartConfiguration.tcl` that matter outside a dashboard.
const USED: [&str; 4] = ["TimeOut", "TestLoad", "Site", "BuildName"];

#[derive(Debug)]
pub struct Settings {
    /// The time limit of entries that have none, in seconds.
    pub default_timeout: Option<f64>,
    /// `--stop-time`.
    pub stop_at: Option<SystemTime>,
    /// `--test-load`.
    pub max_load: Option<u32>,
    /// `-F`.
    pub resumes: bool,
    pub limits: OutputLimits,
    pub writes_junit: bool,
    pub site: String,
    pub build_name: String,
    /// When the tree was listed, in local time.
    pub timestamp: String,
}

impl Settings {
    pub fn of(
        root: &Path,
        listing: &Listing,
        stop_at: Option<SystemTime>,
        options: &config::Options,
    ) -> Result<Settings> {
        let flags = &options.ctest;
        for (key, _) in flags.overwrites.iter().filter(|(key, _)| !USED.contains(&key.as_str())) {
            match key.as_str() {
                "BuildDirectory" => bail!("ctest's --overwrite BuildDirectory is not supported: use --test-dir"),
                _ => diag::warn(format_args!("--overwrite {key} has no effect: rlit has no dashboard mode")),
            }
        }
        let folder =
            if flags.is_dir_of_preset && listing.version >= SETTINGS_BEFORE_PRESET { Path::new(".") } else { root };
        let files = ["CTestConfiguration.ini", "DartConfiguration.tcl"].map(|name| folder.join(name));
        let file = files.iter().find(|file| file.exists());
        let setting = |key: &str| {
            let overwritten = flags.overwrites.iter().rfind(|it| it.0 == key).map(|it| it.1.clone());
            overwritten.or_else(|| listing::setting(file?, &format!("{key}:")))
        };
        // ctest takes a limit of 0 for none given.
        let given_timeout = flags.timeout.or(options.timeout.map(|seconds| seconds as f64)).filter(|&it| it > 0.0);
        // Under ctest too, `CTestCustom.cmake` wins over the flags.
        let (own, given) = (listing.output_limits, flags.output_limits);
        Ok(Settings {
            default_timeout: given_timeout.or_else(|| setting("TimeOut")?.parse().ok()),
            stop_at,
            max_load: flags.test_load.or_else(|| setting("TestLoad")?.parse().ok()).filter(|&load| load > 0),
            resumes: flags.choice.failover,
            limits: OutputLimits {
                passed: own.passed.or(given.passed),
                failed: own.failed.or(given.failed),
                truncation: own.truncation.or(given.truncation),
            },
            writes_junit: flags.writes_junit,
            site: setting("Site").unwrap_or_default(),
            build_name: setting("BuildName").unwrap_or_default(),
            timestamp: listing.timestamp.clone(),
        })
    }

    /// How much of an entry's output its log keeps: rlit's `usual` amount, or more if a limit asks for it.
    pub fn log_bytes(&self, failed: bool, usual: usize) -> usize {
        let (limit, usual) = if failed { (self.limits.failed, FAILED_BYTES) } else { (self.limits.passed, usual) };
        limit.map_or(usual, |limit| if limit == 0 { MOST_BYTES } else { limit }.max(usual))
    }

    /// How much of an entry's output to collect, from its start and its end together.
    pub fn collected_bytes(&self) -> usize {
        let logged = self.log_bytes(true, 0).max(self.log_bytes(false, 0));
        if self.writes_junit { logged.saturating_mul(2).max(MOST_BYTES) } else { logged }
    }

    /// An entry's output as ctest's JUnit file has it.
    pub fn for_junit(&self, output: &[u8], passed: bool) -> String {
        let mut text = String::new();
        for line in String::from_utf8_lossy(output).split_terminator(['\n', '\0']) {
            text.extend([line.trim_end_matches('\r'), "\n"]);
        }
        let limits = self.limits;
        let limit = if passed { limits.passed.unwrap_or(PASSED_BYTES) } else { limits.failed.unwrap_or(FAILED_BYTES) };
        if limit == 0 || text.len() <= limit || text.contains("CTEST_FULL_OUTPUT") {
            return text;
        }
        let mark =
            format!("\n[This part of the test output was removed since it exceeds the threshold of {limit} bytes.]\n");
        let split = |at: usize| text.split_at((0..=at).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0));
        match limits.truncation.unwrap_or(Truncation::Tail) {
            Truncation::Tail => format!("{}...{mark}", split(limit).0),
            Truncation::Head => format!("{mark}...{}", split(text.len() - limit).1),
            Truncation::Middle => {
                let start = split(limit / 2).0;
                format!("{start}...{mark}...{}", split(start.len() + text.len() - limit).1)
            }
        }
    }
}

/// The next moment at a time of day that names its zone, as `7:00:00 -0400` does. ctest's manual has this form, but ctest
/// itself passes over it.
fn next_in_zone(time: &str, now: SystemTime) -> Option<SystemTime> {
    let form = r"^([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))? *(?:UTC|GMT|Z|([+-])([01][0-9]):?([0-5][0-9]))$";
    let parts = regex::Regex::new(form).expect("the expression is valid").captures(time.trim())?;
    let number = |group| parts.get(group).and_then(|digits| digits.as_str().parse::<u64>().ok()).unwrap_or(0);
    let (local, offset) = (number(1) * 3600 + number(2) * 60 + number(3), number(5) * 3600 + number(6) * 60);
    let in_utc =
        if parts.get(4).is_some_and(|sign| sign.as_str() == "-") { local + offset } else { local + DAY - offset };
    let now = now.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(now + (in_utc + DAY - now % DAY) % DAY))
}

/// The moment that `--stop-time` names. ctest knows the formats and the local zone, and tells how long a test may take.
pub fn stop_time(root: &Path, time: &str) -> Result<SystemTime> {
    if let Some(moment) = next_in_zone(time, SystemTime::now()) {
        return Ok(moment);
    }
    let said = listing::run_sketch(root, |folder, program| {
        let test = format!("add_test(clock {} --version)\n", listing::quoted(&program.to_string_lossy()));
        std::fs::write(folder.join(TEST_FILE), test)?;
        Ok(["-V", "--stop-time", time].map(Into::into).into())
    });
    let said = String::from_utf8_lossy(&said.with_context(|| format!("--stop-time {time}"))?).into_owned();
    let seconds =
        said.lines().find_map(|line| line.split_once("timeout computed to be:")?.1.trim().parse::<u64>().ok());
    let seconds = seconds.filter(|&seconds| seconds <= DAY);
    let seconds =
        seconds.with_context(|| format!("--stop-time {time}: expected a time of day, such as 7:00:00 -0400"))?;
    // ctest has dropped a part of a second.
    Ok(SystemTime::now() + Duration::from_secs(seconds) + Duration::from_millis(500))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_with_a_zone_is_the_next_such_moment() {
        let at = |hours: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(hours * 3600);
        for (time, hours) in
            [("7:00:00 -0400", 35), ("10:00 UTC", 34), ("9:00Z", 57), ("1:30 +05:30", 44), ("23:00 -1200", 35)]
        {
            assert_eq!(next_in_zone(time, at(34)), Some(at(hours)), "{time}");
        }
        assert_eq!(["7:00:00", "24:00 UTC"].map(|time| next_in_zone(time, at(34))), [None, None]);
    }
}
