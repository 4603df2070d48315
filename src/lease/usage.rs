//! Who uses a card's memory: tests under a lease, or other programs.
//!
//! Free memory alone would count a running test twice, once for its lease and once for what it has allocated. Where
//! the driver lists processes by ids that we know, a test's share is taken off exactly. Elsewhere (in many containers,
//! say) other programs are measured whenever no such test is on the card, and taken to hold no more in between. Use
//! beyond that is unexplained: it takes room, but no test is skipped for it.

use rlit_base::units::Bytes;
use rlit_device::Reading;
use rlit_schedule::{Load, View};

/// A lease on the card, ours or another run's.
pub struct Holder<'a> {
    pub reserved: Bytes,
    /// `None` if its processes cannot be told from others.
    pub pids: Option<&'a [u32]>,
}

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub free: Option<Bytes>,
    /// All use that is not traced to a lease.
    pub untraced: Bytes,
    /// The part of that which other programs are known to hold.
    pub outside: Bytes,
    /// What traced tests use, as far as their leases cover it.
    pub spent: Bytes,
    /// Use that neither leases nor `outside` cover.
    excess: Bytes,
    /// Other programs may hold more or less than `outside`, since tests on the card hide that.
    uncertain: bool,
    endings: Option<u64>,
}

/// What these processes use.
pub fn used_by(reading: &Reading, pids: impl Fn(u32) -> bool) -> Bytes {
    let processes = reading.processes.iter().flatten();
    let theirs = processes.filter(|(pid, _)| pids(*pid));
    theirs.fold(Bytes::ZERO, |sum, (_, used)| sum + *used)
}

impl Usage {
    /// `endings` changes whenever a lease of any run ends, and while the memory of one may still be coming back.
    pub fn digest(&mut self, total: Bytes, reading: &Reading, holders: &[Holder<'_>], endings: u64) {
        let (mut traced, mut overuse, mut blind) = (Bytes::ZERO, Bytes::ZERO, None);
        for holder in holders {
            match holder.pids {
                Some(pids) => {
                    let used = used_by(reading, |pid| pids.contains(&pid));
                    traced = traced + used;
                    overuse = overuse + used.saturating_sub(holder.reserved);
                }
                None => blind = Some(blind.unwrap_or(Bytes::ZERO) + holder.reserved),
            }
        }
        // The two figures are not taken at one moment, so the larger is believed.
        let strangers = used_by(reading, |_| true).saturating_sub(traced);
        self.free = reading.free.map(|free| free.min(total));
        self.untraced = match self.free {
            Some(free) => {
                let used = total.saturating_sub(free);
                used.saturating_sub(traced).max(strangers.min(used))
            }
            None => strangers.min(total),
        };
        // A test that has just ended may be in the reading, though it is no longer among the holders.
        let settled = self.endings.replace(endings).is_none_or(|before| before == endings);
        let before = self.outside;
        self.outside = match settled && blind.is_none() {
            true => self.untraced,
            false => before.min(self.untraced),
        };
        // A test that allocated between the two figures looks like another program, but only for one reading.
        self.uncertain = blind.is_some() || (self.outside > before && !holders.is_empty());
        let explained = self.outside + blind.unwrap_or_default();
        self.excess = overuse + self.untraced.saturating_sub(explained);
        self.spent = traced.saturating_sub(overuse);
    }

    pub fn view(&self) -> View {
        View { outside: self.outside, uncertain: self.uncertain, others: Load::memory(self.excess), ..View::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On an 8 GiB card, in GiB: what other programs hold, and the excess.
    fn digest(
        usage: &mut Usage,
        processes: &[(u32, u64)],
        leases: &[(u64, Option<&[u32]>)],
        endings: u64,
    ) -> (u64, u64) {
        let reading = Reading {
            free: Some(Bytes::gib(8 - processes.iter().map(|process| process.1).sum::<u64>())),
            processes: Some(processes.iter().map(|&(pid, gib)| (pid, Bytes::gib(gib))).collect()),
        };
        let holders: Vec<_> = (leases.iter()).map(|&(gib, pids)| Holder { reserved: Bytes::gib(gib), pids }).collect();
        usage.digest(Bytes::gib(8), &reading, &holders, endings);
        (usage.view().outside.0 >> 30, usage.view().others.memory.0 >> 30)
    }

    #[test]
    fn a_traced_test_counts_once_and_its_overuse_is_nobody_elses() {
        let usage = &mut Usage::default();
        assert_eq!(digest(usage, &[(1, 2), (7, 3)], &[(4, Some(&[7]))], 0), (2, 0));
        assert_eq!(digest(usage, &[(1, 3), (7, 5)], &[(4, Some(&[7]))], 0), (3, 1));
    }

    #[test]
    fn an_untraced_test_counts_once_and_hides_no_other_program() {
        let usage = &mut Usage::default();
        assert_eq!(digest(usage, &[(1, 2)], &[], 0), (2, 0));
        assert_eq!(digest(usage, &[(1, 2)], &[(4, None)], 0), (2, 0));
        assert_eq!(digest(usage, &[(1, 2), (7, 4)], &[(4, None)], 0), (2, 0));
        assert_eq!(digest(usage, &[(1, 3), (7, 4)], &[(4, None)], 0), (2, 1));
        assert!(usage.view().uncertain);
        assert_eq!(digest(usage, &[(7, 1)], &[(4, None)], 0), (1, 0));
    }

    #[test]
    fn growth_beside_a_test_is_certain_only_when_seen_twice() {
        let usage = &mut Usage::default();
        for uncertain in [true, false] {
            assert_eq!(digest(usage, &[(1, 2), (7, 3)], &[(4, Some(&[7]))], 0), (2, 0));
            assert_eq!(usage.view().uncertain, uncertain);
        }
    }

    #[test]
    fn a_test_that_just_ended_is_not_taken_for_another_program() {
        let usage = &mut Usage::default();
        assert_eq!(digest(usage, &[(7, 4)], &[(4, Some(&[7]))], 0), (0, 0));
        assert_eq!(digest(usage, &[(7, 4)], &[], 1), (0, 4));
        assert_eq!(digest(usage, &[(7, 4)], &[], 1), (4, 0));
    }
}
