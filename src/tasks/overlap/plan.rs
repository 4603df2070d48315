//! Which entries wait for which, going by what they declare and by what earlier runs saw of them.

use crate::format::Instance;
use crate::format::ctest::{Graph, Identity};
use crate::lease::history::History;
use crate::plan::Cores;
use indexmap::IndexMap;
use rlit_inputs::overlap::{Conduct, Entrant, Mode, Users};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

/// After more readers or adders than this, only the next user waits for each, and further ones wait for that user.
const LARGEST_GROUP: usize = 32;

/// The reason of the waits that follow from [`Place::in_turn`] and [`Place::alone`].
pub const WAITS_FOR_ALL: &str = "it waits for all";

/// One entry, or the cases that share a process, in the order of a serial run.
pub struct Place<'a> {
    /// Positions among the run's instances.
    pub instances: Vec<usize>,
    pub root: &'a Path,
    /// Each of its entries, with its record if that still holds.
    pub entries: Vec<(Identity, Option<Conduct>)>,
    /// The earlier places that it waits for, each with a reason that continues "because ...".
    pub after: BTreeMap<usize, Arc<str>>,
    /// Why it waits for all earlier places, in words that continue "it ...".
    pub in_turn: Option<String>,
    /// Why nothing runs beside it, likewise.
    pub alone: Option<String>,
}

impl Place<'_> {
    fn records(&self) -> impl Iterator<Item = &Conduct> {
        self.entries.iter().filter_map(|(_, record)| record.as_ref())
    }

    pub fn has_record(&self) -> bool {
        self.records().count() == self.entries.len()
    }

    fn must_lead(&self) -> bool {
        self.in_turn.is_some() || self.alone.is_some()
    }
}

pub struct Plan<'a> {
    pub places: Vec<Place<'a>>,
    /// By an instance's position.
    pub place_of: HashMap<usize, usize>,
}

/// What to assume of an entry that has no record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unknown {
    Conflicts,
    /// For an estimate of what can be gained.
    IsHarmless,
}

impl<'a> Plan<'a> {
    /// `line` has the instances of each place, and `serial` is [`Graph::serial_order`].
    pub fn new(instances: &'a [Instance], serial: &[usize], line: Vec<Vec<usize>>, unknown: Unknown) -> Plan<'a> {
        let mut history = History::default();
        let numbered = line.iter().enumerate().flat_map(|(place, members)| members.iter().map(move |&it| (it, place)));
        let place_of = numbered.collect();
        let place = |members: Vec<usize>| {
            let root = &*instances[members[0]].test.suite().exec_root;
            let path = |member: &usize| instances[*member].test.format.links().map(|links| &links.path);
            let identities =
                members.chunk_by(|a, b| path(a) == path(b)).filter_map(|it| Identity::of(&instances[it[0]]));
            let records = &history.overlaps(root).tests;
            let with_record = |identity: Identity| {
                let record = records.get(&identity.name).filter(|record| record.command == identity.command).cloned();
                (identity, record)
            };
            let entries = identities.map(with_record).collect();
            let need = instances[members[0]].job().and_then(|job| job.need.as_deref());
            let mut place =
                Place { instances: members, root, entries, after: BTreeMap::new(), in_turn: None, alone: None };
            let in_turn = place.records().find_map(|record| record.in_turn.clone());
            let alone = match need.map(|need| need.cores) {
                Some(Cores::All) => Some("asks for the machine to itself".to_owned()),
                _ if !place.has_record() && unknown == Unknown::Conflicts => {
                    Some("has not been observed with this command".to_owned())
                }
                _ => place.records().find_map(|record| record.alone.clone()),
            };
            (place.in_turn, place.alone) = (in_turn, alone);
            place
        };
        let mut plan = Plan { places: line.into_iter().map(place).collect(), place_of };
        plan.follow_dependencies(instances, serial);
        plan.follow_locks(instances);
        plan.follow_conflicts(&mut history);
        plan.follow_fences();
        plan
    }

    fn wait(&mut self, place: usize, earlier: usize, why: &Arc<str>) {
        if earlier < place {
            self.places[place].after.entry(earlier).or_insert_with(|| why.clone());
        }
    }

    /// `DEPENDS` and fixtures, also by way of entries that do not run.
    fn follow_dependencies(&mut self, instances: &'a [Instance], serial: &[usize]) {
        let (graph, why) = (Graph::of(instances), "DEPENDS or a fixture says so".into());
        let mut stand_ins: HashMap<_, BTreeSet<usize>> = HashMap::new();
        for node in serial.iter().filter_map(|&position| graph.node_of(&instances[position])) {
            if stand_ins.contains_key(&node) {
                continue;
            }
            let own = BTreeSet::from_iter(graph.instances(node).iter().filter_map(|it| self.place_of.get(it).copied()));
            let awaited = graph.awaited(node).filter_map(|(earlier, _)| stand_ins.get(&earlier)).flatten();
            let awaited = BTreeSet::from_iter(awaited.copied());
            own.iter().for_each(|&place| awaited.iter().for_each(|&earlier| self.wait(place, earlier, &why)));
            stand_ins.insert(node, if own.is_empty() { awaited } else { own });
        }
    }

    /// A lock stands for something that rlit may not see, so its holders keep their order. So do the parts of one entry.
    fn follow_locks(&mut self, instances: &[Instance]) {
        let mut holders: IndexMap<String, Users<usize>> = IndexMap::new();
        for (number, place) in self.places.iter().enumerate() {
            let need = instances[place.instances[0]].job().and_then(|job| job.need.as_deref());
            let locks = need.iter().flat_map(|need| &need.locks).filter(|lock| lock.capacity == 1);
            let locks = locks.map(|lock| format!("both hold {}", lock.name));
            for why in locks.chain(place.entries.iter().map(|(entry, _)| format!("both are parts of {}", entry.name))) {
                holders.entry(why).or_default().of_mut(Mode::Write).insert(number);
            }
        }
        holders.into_iter().for_each(|(why, users)| self.keep_order(&users, &why.into()));
    }

    fn follow_conflicts(&mut self, history: &mut History<'a>) {
        let mut by_root: IndexMap<&Path, HashMap<String, Vec<usize>>> = IndexMap::new();
        for (number, place) in self.places.iter().enumerate() {
            for (entry, _) in place.entries.iter().filter(|(_, record)| record.is_some()) {
                by_root.entry(place.root).or_default().entry(entry.name.clone()).or_default().push(number);
            }
        }
        for (root, places) in by_root {
            for (thing, named) in &history.overlaps(root).conflicts {
                let mut users = Users::default();
                named.iter().for_each(|(name, mode)| users.of_mut(mode).extend(places.get(name).into_iter().flatten()));
                self.keep_order(&users, &format!("both use {thing}").into());
                self.follow_servers(&users, thing);
            }
        }
    }

    /// Has each user wait for the last ones before it that it conflicts with.
    fn keep_order(&mut self, users: &Users<usize>, why: &Arc<str>) {
        let mut modes = BTreeMap::new();
        for (&place, mode) in users.iter() {
            modes.entry(place).and_modify(|both| *both = Mode::Write).or_insert(mode);
        }
        let (mut earlier, mut group, mut mode_of_group) = (Vec::new(), Vec::new(), Mode::Write);
        for (place, mode) in modes {
            if mode.conflicts_with(mode_of_group) {
                (earlier, mode_of_group) = (std::mem::take(&mut group), mode);
            }
            earlier.iter().for_each(|&earlier| self.wait(place, earlier, why));
            if earlier.len() > LARGEST_GROUP {
                earlier = vec![place];
            }
            group.push(place);
        }
    }

    /// What a server does for a test cannot be undone, so its users go in turn.
    fn follow_servers(&mut self, users: &Users<usize>, thing: &str) {
        let is_server = |(place, _): &(&usize, Mode)| self.places[**place].records().any(|it| it.leaves_a_process);
        for (&server, mode) in Vec::from_iter(users.iter().filter(is_server)) {
            let clients = BTreeSet::from_iter(users.rivals(mode).flat_map(|rivals| rivals.range(server + 1..)));
            let name = self.places[server].entries[0].0.name.clone();
            for &&client in &clients {
                let why = || format!("shares {thing} with {name}, which leaves a process running");
                self.places[client].in_turn.get_or_insert_with(why);
            }
            // An entry in between may be there only to give the server time to start.
            let why = "that leaves a process running for later entries".into();
            (server + 1..clients.first().map_or(0, |first| **first)).for_each(|place| self.wait(place, server, &why));
        }
    }

    /// Has the places that must lead wait for all before them, and has all wait for those that run alone.
    fn follow_fences(&mut self) {
        let reasons = [WAITS_FOR_ALL, "that runs with nothing beside it", "that is the first of its tree"];
        let [for_all, is_alone, is_first] = reasons.map(Arc::<str>::from);
        let (mut last_leader, mut fence) = (0, None);
        for place in 0..self.places.len() {
            // Records know of no conflicts between trees.
            let starts_tree = place > 0 && self.places[place].root != self.places[place - 1].root;
            if starts_tree {
                self.places[place].in_turn.get_or_insert_with(|| "is the first of its tree".to_owned());
            }
            if self.places[place].must_lead() {
                (last_leader..place).for_each(|earlier| self.wait(place, earlier, &for_all));
                last_leader = place;
            } else if let Some((earlier, why)) = fence {
                self.wait(place, earlier, why);
            }
            if self.places[place].alone.is_some() || starts_tree {
                fence = Some((place, if self.places[place].alone.is_some() { &is_alone } else { &is_first }));
            }
        }
    }

    pub fn entrants(&self) -> Vec<Entrant> {
        let entrant = |place: &Place<'_>| Entrant {
            after: place.after.keys().copied().collect(),
            in_turn: place.must_lead(),
            is_unobserved: place.records().any(|record| record.is_unobserved),
        };
        self.places.iter().map(entrant).collect()
    }
}
