//! The status of a run at the bottom of a terminal: a progress bar, the tests that run or wait, and each card's memory.

use super::console::{self, Colour, paint};
use crate::event::{Event, InstanceId};
use crate::report::RunInfo;
use crate::report::markup::one_line;
use rlit_base::units::Bytes;
use rlit_os as os;
use rlit_verdict::TestName;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

const BAR_CELLS: usize = 24;
/// The status changes no more often than this, whatever `--min-output-interval` allows.
const FASTEST: Duration = Duration::from_millis(80);
/// The most tests that are listed, however tall the terminal is.
const MOST_TESTS: usize = 12;
/// A name is never cut to fewer characters than this.
const SHORTEST_NAME: usize = 24;

/// A test gets a notice once it has taken this many times its usual time, and at least [`SLOW_MARGIN`] more.
const SLOW_FACTOR: u32 = 4;
const SLOW_MARGIN: Duration = Duration::from_secs(3);

enum Activity {
    Running { devices: Vec<Arc<str>> },
    Waiting { wants: Arc<str> },
}

/// A test that has begun, or that waits to begin.
struct Active {
    name: TestName,
    activity: Activity,
    /// When the present activity began.
    since: Instant,
    /// How long the present attempt ran before that.
    ran_before: Duration,
    usual_time: Option<Duration>,
    reported_slow: bool,
}

impl Active {
    fn is_running(&self) -> bool {
        matches!(self.activity, Activity::Running { .. })
    }

    /// How long the present attempt has run. Waiting does not count.
    fn running_time(&self, now: Instant) -> Duration {
        self.ran_before + if self.is_running() { now - self.since } else { Duration::ZERO }
    }

    /// The time that the test's line shows.
    fn shown_time(&self, now: Instant) -> Duration {
        if self.is_running() { self.running_time(now) } else { now - self.since }
    }

    fn line(&self, now: Instant, width: usize) -> String {
        let (word, colour, mut detail) = match &self.activity {
            Activity::Running { devices } if devices.is_empty() => ("running", Colour::Green, String::new()),
            Activity::Running { devices } => ("running", Colour::Green, format!("  on {}", devices.join(", "))),
            Activity::Waiting { wants } => ("waiting", Colour::Cyan, format!("  for {}", one_line(wants))),
        };
        if let Some(usual) = self.usual_time.filter(|_| self.reported_slow) {
            detail += &format!("  (usually {:.1}s)", usual.as_secs_f64());
        }
        let time = format!("{:>5}", clock(self.shown_time(now)));
        let taken = format!("  {word} {time}  {detail}").chars().count();
        let name = shorten(&one_line(&self.name.to_string()), width.saturating_sub(taken).max(SHORTEST_NAME));
        let word = paint(word, if self.reported_slow { Colour::Yellow } else { colour });
        format!("  {word} {time}  {name}{detail}")
    }
}

struct Card {
    label: Arc<str>,
    total: Bytes,
    used: Option<Bytes>,
    reserved: Bytes,
}

impl Card {
    fn line(&self) -> String {
        let used = self.used.map(|used| format!("{used} used, ")).unwrap_or_default();
        format!("  {}  {used}{} reserved, of {}", self.label, self.reserved, self.total)
    }
}

pub struct Status {
    total: usize,
    done: usize,
    failed: usize,
    active: HashMap<InstanceId, Active>,
    /// Sorted by label.
    cards: Vec<Card>,
    started: Instant,
    interval: Duration,
    drawn_at: Option<Instant>,
}

impl Status {
    pub fn new(info: &RunInfo, interval: Duration) -> Status {
        Status {
            total: info.selected,
            done: 0,
            failed: 0,
            active: HashMap::new(),
            cards: Vec::new(),
            started: os::now(),
            interval: interval.max(FASTEST),
            drawn_at: None,
        }
    }

    pub fn update(&mut self, event: &Event, sent: Instant) {
        match event {
            Event::Waiting { id, name, wants } => {
                self.change(*id, name, Activity::Waiting { wants: wants.clone() }, sent);
            }
            Event::Started { id, name, devices, usual_time } => {
                self.change(*id, name, Activity::Running { devices: devices.clone() }, sent).usual_time = *usual_time;
            }
            Event::Memory { device, total, used, reserved } => {
                self.cards.retain(|card| card.label != *device);
                self.cards.push(Card { label: device.clone(), total: *total, used: *used, reserved: *reserved });
                // By length first, so that hip:10 follows hip:9.
                self.cards.sort_by_key(|card| (card.label.len(), card.label.clone()));
            }
            Event::Finished(id, result) => {
                self.done += 1;
                self.failed += usize::from(result.verdict().is_failure());
                self.active.remove(id);
            }
            Event::Unplanned(result) => self.failed += usize::from(result.verdict().is_failure()),
            Event::Retried { id } | Event::Abandoned(id, _) => drop(self.active.remove(id)),
        }
    }

    fn change(&mut self, id: InstanceId, name: &TestName, activity: Activity, now: Instant) -> &mut Active {
        let mut new = Active {
            name: name.clone(),
            activity,
            since: now,
            ran_before: Duration::ZERO,
            usual_time: None,
            reported_slow: false,
        };
        if let Some(old) = self.active.get(&id) {
            (new.usual_time, new.reported_slow) = (old.usual_time, old.reported_slow);
            new.ran_before = old.running_time(now);
            // A wait for something else continues the same wait.
            if !old.is_running() && !new.is_running() {
                new.since = old.since;
            }
        }
        self.active.entry(id).insert_entry(new).into_mut()
    }

    /// Hands the console a new status if one is due. Returns the time until the next one is.
    pub fn refresh(&mut self) -> Duration {
        let now = os::now();
        let age = self.drawn_at.map_or(self.interval, |at| now - at);
        if age < self.interval {
            return self.interval - age;
        }
        console::write(&self.slow_notices(now));
        let size = terminal_size::terminal_size_of(std::io::stdout());
        let (width, height) = size.map_or((80, 24), |(width, height)| (width.0.into(), height.0.into()));
        console::set_footer(&self.lines(now, width, height));
        self.drawn_at = Some(now);
        self.interval
    }

    /// A line for each test that has just become far slower than it usually is.
    fn slow_notices(&mut self, now: Instant) -> String {
        let mut text = String::new();
        for test in self.active.values_mut().filter(|test| !test.reported_slow) {
            let Some(usual) = test.usual_time else { continue };
            let time = test.running_time(now);
            if time > usual.saturating_mul(SLOW_FACTOR).max(usual.saturating_add(SLOW_MARGIN)) {
                test.reported_slow = true;
                text += &format!(
                    "{} {} has run for {:.1}s, and usually takes {:.1}s\n",
                    paint("Slow:", Colour::Yellow),
                    one_line(&test.name.to_string()),
                    time.as_secs_f64(),
                    usual.as_secs_f64(),
                );
            }
        }
        text
    }

    /// The status for a terminal of this size. It takes at most two thirds of the height.
    fn lines(&self, now: Instant, width: usize, height: usize) -> Vec<String> {
        let rows = (height * 2 / 3).saturating_sub(1);
        let card_rows = self.cards.len().min(rows.div_ceil(2));
        let mut lines = vec![self.bar(now)];
        lines.extend(self.test_lines(now, width, (rows - card_rows).min(MOST_TESTS)));
        lines.extend(self.cards.iter().take(card_rows).map(Card::line));
        lines
    }

    fn bar(&self, now: Instant) -> String {
        let (done, total) = (self.done, self.total.max(self.done).max(1));
        let (colour, failures) = match self.failed {
            0 => (Colour::Green, String::new()),
            failed => (Colour::Red, format!(", {failed} failed")),
        };
        let filled = BAR_CELLS * done / total;
        format!(
            "{:3}% [{}{}] {done}/{total}{}  {}",
            100 * done / total,
            paint(&"=".repeat(filled), colour),
            "-".repeat(BAR_CELLS - filled),
            paint(&failures, colour),
            clock(now - self.started),
        )
    }

    /// At most `rows` lines: the tests that have run longest, those that have waited longest, and a count of the rest.
    fn test_lines(&self, now: Instant, width: usize, rows: usize) -> Vec<String> {
        let (mut running, mut waiting): (Vec<_>, Vec<_>) = self.active.values().partition(|test| test.is_running());
        let all_fit = self.active.len() <= rows;
        let listed = if all_fit { rows } else { rows.saturating_sub(1) };
        // Waiting tests get a third of the rows, and any that the running ones do not need.
        let waiting_rows = waiting.len().min(listed.div_ceil(3).max(listed.saturating_sub(running.len())));
        let running_rows = running.len().min(listed - waiting_rows);

        let (mut lines, mut rest) = (Vec::new(), Vec::new());
        for (tests, shown, word) in [(&mut running, running_rows, "running"), (&mut waiting, waiting_rows, "waiting")] {
            let order = |test: &&Active| Reverse(test.shown_time(now));
            if shown < tests.len() {
                tests.select_nth_unstable_by_key(shown, order);
                rest.push(format!("{} more {word}", tests.len() - shown));
            }
            tests[..shown].sort_by_key(order);
            lines.extend(tests[..shown].iter().map(|test| test.line(now, width)));
        }
        if !all_fit && rows > 0 {
            lines.push(format!("  and {}", rest.join(", ")));
        }
        lines
    }
}

/// `2:05`.
fn clock(time: Duration) -> String {
    format!("{}:{:02}", time.as_secs() / 60, time.as_secs() % 60)
}

/// Cuts the middle out of a name that has more than `width` characters. Its end usually tells it from others.
fn shorten(name: &str, width: usize) -> String {
    let length = name.chars().count();
    if length <= width {
        return name.to_owned();
    }
    let head = width / 3;
    let tail = name.chars().skip(length - (width - head - 1));
    name.chars().take(head).chain(['…']).chain(tail).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(id: usize) -> TestName {
        TestName { suite: "s".into(), path: format!("{id}.test").into(), target: None }
    }

    fn started(id: usize, usual_seconds: Option<u64>) -> Event {
        let usual_time = usual_seconds.map(Duration::from_secs);
        Event::Started { id: InstanceId(id), name: name(id), devices: vec!["hip:0".into()], usual_time }
    }

    fn waiting(id: usize) -> Event {
        Event::Waiting { id: InstanceId(id), name: name(id), wants: "20 GiB on hip:0".into() }
    }

    /// A status, and its clock in seconds.
    fn status() -> (Status, impl Fn(u64) -> Instant) {
        let status = Status::new(&RunInfo { selected: 100, ..RunInfo::default() }, Duration::ZERO);
        let start = status.started;
        (status, move |seconds| start + Duration::from_secs(seconds))
    }

    fn plain(lines: Vec<String>) -> Vec<String> {
        lines.iter().map(|line| anstream::adapter::strip_str(line).to_string()).collect()
    }

    #[test]
    fn waiting_does_not_count_as_running() {
        let (mut status, at) = status();
        status.update(&started(0, None), at(0));
        status.update(&waiting(0), at(2));
        status.update(&waiting(0), at(30));
        assert_eq!(plain(status.lines(at(70), 80, 24))[1..], ["  waiting  1:08  s :: 0.test  for 20 GiB on hip:0"]);
        status.update(&started(0, None), at(70));
        assert_eq!(plain(status.lines(at(75), 80, 24))[1..], ["  running  0:07  s :: 0.test  on hip:0"]);
    }

    #[test]
    fn a_slow_test_gets_one_notice() {
        let (mut status, at) = status();
        for (id, usual) in [Some(0), Some(10), None].into_iter().enumerate() {
            status.update(&started(id, usual), at(0));
        }
        assert_eq!(status.slow_notices(at(3)), "");
        assert!(status.slow_notices(at(4)).ends_with(" s :: 0.test has run for 4.0s, and usually takes 0.0s\n"));
        assert_eq!(status.slow_notices(at(40)), "");
        assert!(status.slow_notices(at(41)).contains("1.test"));
        assert_eq!(status.slow_notices(at(9999)), "");
    }

    #[test]
    fn a_crowd_fits_any_screen_with_the_oldest_tests_first() {
        let (mut status, at) = status();
        for id in 0..50 {
            status.update(&if id < 20 { started(id, None) } else { waiting(id) }, at(id as u64));
        }
        let (total, used, reserved) = (Bytes::gib(24), Some(Bytes::gib(3)), Bytes::gib(8));
        status.update(&Event::Memory { device: "hip:0".into(), total, used, reserved }, at(0));
        for height in 1..60 {
            assert!(status.lines(at(60), 80, height).len() <= height);
        }
        let expected = [
            "  running  1:00  s :: 0.test  on hip:0",
            "  running  0:59  s :: 1.test  on hip:0",
            "  waiting  0:40  s :: 20.test  for 20 GiB on hip:0",
            "  and 18 more running, 29 more waiting",
            "  hip:0  3 GiB used, 8 GiB reserved, of 24 GiB",
        ];
        assert_eq!(plain(status.lines(at(60), 80, 9))[1..], expected);
    }

    #[test]
    fn a_long_name_keeps_its_end() {
        assert_eq!(shorten("suite :: gemm/größe_4096", 12), "suit…ße_4096");
    }
}
