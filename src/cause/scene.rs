//! One failure with the tests around it, and the timetable that runs it again with any of them.

use super::cards::CardMap;
use super::record::{BatchId, Neighbour, Record, Recorded, Relation};
use super::search::SuspectId;
use crate::format::{Action, Instance};
use crate::plan::Cores;
use crate::tasks::timetable::{Slot, Timetable};
use indexmap::IndexMap;
use rlit_base::text::count;
use rlit_verdict::TestResult;
use std::collections::HashSet;
use std::time::Duration;

/// How many names a remark lists.
const MOST_NAMES: usize = 3;

/// When the tests beside a failure start. The recorded times may not give the same overlap on another machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// As long before or after the failing test as they did then.
    Recorded,
    /// So that the middle of each meets the middle of the failing test.
    Centred,
    Together,
}

impl Timing {
    pub const ALL: [Timing; 3] = [Timing::Recorded, Timing::Centred, Timing::Together];
}

pub struct Scene<'a> {
    pub failure: Recorded<'a>,
    /// Set for a failure outside any test. `failure` is then a test that leads to it, and need not have failed itself.
    pub outside: Option<Recorded<'a>>,
    /// By [`SuspectId`]: the neighbours that can run on this machine.
    pub suspects: Vec<Neighbour<'a>>,
    /// What could not be made the same.
    pub differences: Vec<String>,
    cards: CardMap<'a>,
}

/// The chosen tests of one recorded batch, or one test.
#[derive(Default)]
struct Group<'a> {
    members: Vec<Recorded<'a>>,
    /// The position of the failing test, or of the first member that ran beside it.
    first_beside: Option<usize>,
}

impl Group<'_> {
    fn span(&self) -> (Duration, Duration) {
        (self.members[0].from, self.members[self.members.len() - 1].until)
    }
}

/// `a, b, c and 7 more`.
pub fn some_names(names: impl ExactSizeIterator<Item = impl ToString>) -> String {
    let more = names.len().saturating_sub(MOST_NAMES);
    let shown = Vec::from_iter(names.take(MOST_NAMES).map(|name| name.to_string())).join(", ");
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}

impl<'a> Scene<'a> {
    /// `is_wanted` says which neighbours may run.
    pub fn new(record: &Record<'a>, result: &'a TestResult, is_wanted: impl Fn(&Recorded<'_>) -> bool) -> Scene<'a> {
        let failure = record.failure(result);
        match record.leading_to(result).first() {
            Some(last) => Scene::around(record, *last, Some(failure), is_wanted),
            None => Scene::around(record, failure, None, is_wanted),
        }
    }

    /// For a failure outside any test: a scene with only another test that may lead to it.
    pub fn with_another_test(&self, record: &Record<'a>) -> Option<Scene<'a>> {
        let leading = record.leading_to(self.outside?.result);
        let other = leading.into_iter().find(|it| it.result.name != self.failure.result.name)?;
        Some(Scene::around(record, other, self.outside, |_| false))
    }

    fn around(
        record: &Record<'a>,
        failure: Recorded<'a>,
        outside: Option<Recorded<'a>>,
        is_wanted: impl Fn(&Recorded<'_>) -> bool,
    ) -> Scene<'a> {
        let (result, info) = (failure.result, &record.run.info);
        let mut neighbours = record.neighbours(&failure);
        neighbours.retain(|it| is_wanted(&it.recorded));
        // Several recorded targets may have only one here. The neighbours beside the failure get the first choice.
        let mut taken: HashSet<_> = failure.instance.iter().map(|instance| instance.name()).collect();
        neighbours.sort_by_key(|it| it.relation != Relation::Beside);
        let (mut suspects, absent): (Vec<_>, Vec<_>) =
            neighbours.into_iter().partition(|it| it.recorded.runnable().is_some_and(|it| taken.insert(it.name())));

        let mut cards = CardMap::new(&info.devices);
        for it in std::iter::once(&failure).chain(suspects.iter().map(|it| &it.recorded)) {
            let need = it.instance.and_then(|instance| instance.job()?.devices());
            it.lease().zip(need).inspect(|(lease, need)| cards.add(lease, need));
        }
        suspects.sort_by_key(|it| it.recorded.attempt.started);

        let mut differences = cards.differences();
        if let Some(name) = failure.instance.map(Instance::name).filter(|name| *name != result.name) {
            differences.push(format!("this machine lacks its target, so it runs as {name}"));
        }
        if failure.lease().is_some()
            && failure.runnable().is_some_and(|it| it.job().is_some_and(|it| it.devices().is_none()))
        {
            differences.push("it had a device, and gets none here".to_owned());
        }
        if !absent.is_empty() {
            let names = some_names(absent.iter().map(|it| &it.recorded.result.name));
            differences
                .push(format!("{} that ran before or beside it cannot run here: {names}", count(absent.len(), "test")));
        }
        if info.from_lit {
            differences.push("lit wrote the file, which does not say when each test ran".to_owned());
        } else if info.failures_only {
            differences.push("the file lacks the tests that passed, because of --report-failures-only".to_owned());
        }
        Scene { failure, outside, suspects, differences, cards }
    }

    pub fn all(&self) -> Vec<SuspectId> {
        (0..self.suspects.len()).map(SuspectId).collect()
    }

    pub fn count(&self, relation: Relation) -> usize {
        self.suspects.iter().filter(|it| it.relation == relation).count()
    }

    /// The instances and the timetable that run the failing test with `chosen`, which is sorted.
    ///
    /// The tests before it keep their order: each waits for those that had ended when it began. When all have ended,
    /// the failing test and those beside it start. Cases that shared a process do so again.
    pub fn arrange(&self, chosen: &[SuspectId], timing: Timing) -> (Vec<Instance>, Timetable) {
        let failure = Neighbour { recorded: self.failure, relation: Relation::Beside };
        let mut groups: IndexMap<BatchId, Group<'a>> = IndexMap::new();
        for Neighbour { recorded, relation } in chosen.iter().map(|id| &self.suspects[id.0]).chain([&failure]) {
            let group = groups.entry(recorded.batch).or_default();
            if *relation == Relation::Beside {
                group.first_beside.get_or_insert(group.members.len());
            }
            group.members.push(*recorded);
        }
        let (mut beside, mut before): (Vec<_>, Vec<_>) = groups.into_values().partition(|it| it.first_beside.is_some());
        before.sort_by_key(|group| group.span().1);
        beside.sort_by(|a, b| self.start_of(a, timing).total_cmp(&self.start_of(b, timing)));

        let order = Order::of(before.iter().map(Group::span).collect());
        let earliest = self.start_of(&beside[0], timing);
        let slot = |group: &Group<'_>, after, delay| {
            let reserved = group.members.iter().filter_map(|it| Some(it.lease()?.reserved)).max();
            Slot { size: group.members.len(), after, delay, reserved }
        };
        let mut slots: Vec<_> = before
            .iter()
            .enumerate()
            .map(|(place, it)| slot(it, order.last_to_end(it.span().0, place), None))
            .collect();
        slots.extend(beside.iter().map(|group| {
            let delay = Duration::from_secs_f64(self.start_of(group, timing) - earliest);
            slot(group, order.last_to_end(Duration::MAX, before.len()), Some(delay))
        }));
        let mut instances = Vec::new();
        for Group { members, .. } in before.iter().chain(&beside) {
            // A process has one seed, which may be recorded only with what failed in it.
            let seed = members.iter().rev().chain(&self.outside).find_map(Recorded::seed);
            instances.extend(members.iter().filter_map(|it| self.instance_for(it, seed)));
        }
        (instances, Timetable { slots })
    }

    /// When the group's process should start, in seconds from the start of the failing test.
    fn start_of(&self, group: &Group<'_>, timing: Timing) -> f64 {
        let (earlier, beside) = group.members.split_at(group.first_beside.unwrap_or_default());
        let length = |tests: &[Recorded<'_>]| tests.iter().map(|it| (it.until - it.from).as_secs_f64()).sum::<f64>();
        let offset = match timing {
            Timing::Recorded => beside[0].from.as_secs_f64() - self.failure.from.as_secs_f64(),
            Timing::Centred => (length(&[self.failure]) - length(beside)) / 2.0,
            Timing::Together => 0.0,
        };
        offset - length(earlier)
    }

    /// This machine's instance, with one attempt, on the card that stands for the recorded one.
    fn instance_for(&self, recorded: &Recorded<'_>, seed: Option<u64>) -> Option<Instance> {
        let mut instance = recorded.instance?.clone();
        instance.seed = seed;
        if let Action::Run(job) = &mut instance.action {
            job.retries = 0;
            if let Some(need) = &mut job.need {
                // Tests that overlapped must do so again, however few cores this machine has.
                need.cores = Cores::One;
                recorded
                    .lease()
                    .zip(need.devices.as_mut())
                    .into_iter()
                    .for_each(|(lease, it)| self.cards.pin(lease, it));
            }
        }
        Some(instance)
    }
}

/// The recorded order of some tasks.
struct Order {
    /// When each began and ended, sorted by its end.
    spans: Vec<(Duration, Duration)>,
    /// For each task, the latest start among it and those before it.
    latest_starts: Vec<Duration>,
}

impl Order {
    fn of(spans: Vec<(Duration, Duration)>) -> Order {
        let latest = |latest: &mut Duration, span: &(Duration, Duration)| {
            *latest = span.0.max(*latest);
            Some(*latest)
        };
        Order { latest_starts: spans.iter().scan(Duration::ZERO, latest).collect(), spans }
    }

    /// Of the first `count` tasks, those that had ended by `time`, less those that another of them waits for.
    fn last_to_end(&self, time: Duration, count: usize) -> Vec<usize> {
        let ended = self.spans[..count].partition_point(|span| span.1 <= time);
        let Some(last) = ended.checked_sub(1) else { return Vec::new() };
        (self.spans[..last].partition_point(|span| span.1 < self.latest_starts[last])..ended).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_waits_for_the_last_of_those_that_had_ended() {
        let spans = [(0, 10), (11, 20), (5, 25), (21, 30), (26, 40)];
        let order =
            Order::of(spans.map(|(from, until)| (Duration::from_secs(from), Duration::from_secs(until))).into());
        let waits: Vec<_> = (0..5).map(|task| order.last_to_end(order.spans[task].0, task)).collect();
        assert_eq!(waits, [vec![], vec![0], vec![], vec![1], vec![1, 2]]);
        assert_eq!(order.last_to_end(Duration::MAX, 5), [3, 4]);
    }
}
