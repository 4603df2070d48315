//! The part of the lease table that concerns other runs: what we show them, and what their pages mean for us.

use super::Table;
use crate::lease::NOISE;
use crate::lease::shared::{self, Page, Peers, SharedLease, WaitingFor};
use rlit_schedule::{CardId, HeldBack, Load};

/// How often the times on our page are renewed, and how long another run's request for room holds without that.
const RENEWAL_MS: u64 = 1000;
pub(super) const WAITING_LIFE_MS: u64 = 5000;

impl Table {
    pub(super) fn peers_on(&self, card: CardId) -> impl Iterator<Item = &SharedLease> {
        let leases = self.peers.pages.iter().flat_map(|page| &page.leases);
        leases.filter(move |lease| lease.card == self.accounts[card].device.card)
    }

    /// Our leases as other runs see them. A CPU device is nothing for runs to share out.
    pub(super) fn own_leases(&self, card: CardId) -> impl Iterator<Item = SharedLease> {
        let account = &self.accounts[card];
        let holds = self.holds_on(card).filter(|_| account.device.total.is_some());
        holds.map(move |(&task, hold)| {
            let owned = account.owners.iter().filter(|(_, owner)| **owner == Some(task));
            let mut pids: Vec<u32> = owned.map(|(&pid, _)| pid).collect();
            pids.sort_unstable();
            // On a card that the test has not leased, it reserves nothing, and other runs count what it uses.
            let load = if hold.observed.cards.contains(&card) { hold.observed.load } else { Load::default() };
            let (card, test) = (account.device.card.clone(), hold.name.clone());
            SharedLease { card, test, load, pids: account.traced.then_some(pids) }
        })
    }

    pub fn page(&self) -> Page {
        Page {
            version: shared::VERSION,
            pid: std::process::id(),
            endings: self.endings,
            leases: (0..self.accounts.len()).flat_map(|card| self.own_leases(CardId(card))).collect(),
            waiting_for: self.waiting_for.clone(),
            heartbeat: Some(self.clock.wall_ms().next_multiple_of(RENEWAL_MS)),
        }
    }

    pub fn set_peers(&mut self, peers: Peers) {
        self.peers = peers;
        self.meet_peers();
    }

    /// Notes the other runs' tests as neighbours of ours.
    pub(super) fn meet_peers(&mut self) {
        for (page, lease) in self.peers.pages.iter().flat_map(|page| page.leases.iter().map(move |it| (page, it))) {
            let name = format!("{} (rlit process {})", lease.test, page.pid).into();
            let Some(card) = self.accounts.iter().position(|it| it.device.card == lease.card) else { continue };
            for hold in self.holds.values_mut() {
                hold.observed.meet(&name, lease.load, hold.observed.is_on(CardId(card)));
            }
        }
    }

    /// What the runs that have waited longer than this one want of a card.
    pub(super) fn awaited_by_others(&self, card: CardId) -> impl Iterator<Item = Load> {
        let now = self.clock.wall_ms();
        let ours = (self.waiting_for.as_ref().map_or(u64::MAX, |waiting| waiting.since), std::process::id());
        let loads = self.peers.pages.iter().filter_map(move |page| {
            let theirs = page.waiting_for.as_ref()?;
            let is_live = theirs.renewed.abs_diff(now) < WAITING_LIFE_MS;
            (is_live && (theirs.since, page.pid) < ours).then_some(&theirs.loads)
        });
        loads.flatten().filter(move |(id, _)| *id == self.accounts[card].device.card).map(|(_, load)| *load)
    }

    /// Who keeps our tests off a card, if anyone may.
    pub fn obstacles(&self, card: CardId) -> Vec<String> {
        if let Some(page) = &self.peers.unreadable {
            return vec![format!("another rlit's leases cannot be read from {}", page.display())];
        }
        let (device, outside) = (&self.accounts[card].device, self.view(card).outside);
        let programs = (outside > NOISE).then(|| format!("other programs hold {outside} of {}", device.label));
        let runs = self.peers.pages.iter().filter_map(|page| {
            let loads = page.leases.iter().filter(|lease| lease.card == device.card).map(|lease| lease.load);
            let held = loads.reduce(|sum, load| sum + load)?.memory;
            Some(format!("rlit process {} holds {held} of {}", page.pid, device.label))
        });
        programs.into_iter().chain(runs).collect()
    }

    /// Asks other runs to leave free what the scheduler holds back for our waiting tests.
    pub fn wait_for(&mut self, held_back: &[HeldBack]) {
        let now = self.clock.wall_ms();
        let (since, renewed) = match &self.waiting_for {
            Some(waiting) if waiting.renewed.abs_diff(now) < RENEWAL_MS => (waiting.since, waiting.renewed),
            Some(waiting) => (waiting.since, now),
            None => (now, now),
        };
        let loads: Vec<_> = held_back.iter().map(|it| (self.accounts[it.card].device.card.clone(), it.load)).collect();
        self.waiting_for = (!loads.is_empty()).then_some(WaitingFor { since, renewed, loads });
        self.waiting = held_back.iter().map(|it| it.task).collect();
    }
}
