//! What a run needs to know of how entries relate: which waits for which, and the order of a serial tree.

use crate::format::Instance;
use crate::plan::Dependency;
use indexmap::IndexMap;
use std::sync::Arc;

/// An entry's relations to others, by their paths. The cases that an entry is split into share one value.
pub struct Links {
    /// The entry's own path. The paths of its cases lie below it.
    pub path: Arc<str>,
    /// Its place when the entries of its tree are sorted by `COST`, and otherwise as they are listed.
    pub rank: usize,
    /// The number that ctest gives it.
    pub number: usize,
    /// Under `--rerun-failed`, whether it is to run.
    pub is_rerun: bool,
    /// The parallel level of its tree.
    pub at_once: usize,
    /// In the listed order.
    pub after: Vec<Dependency>,
    pub is_awaited: bool,
    pub companions: Vec<Arc<str>>,
    /// The path of the first entry that it is linked to, or else its own. So no shard gets only some of its cases.
    pub shard_key: Arc<str>,
}

impl Links {
    /// Whether its tree runs one entry at a time.
    pub fn is_serial(&self) -> bool {
        self.at_once == 1
    }
}

/// An entry in a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key<'a> {
    suite: &'a str,
    /// Under `--each-device`, a serial tree runs from its first entry to its last on one card after another.
    card: Option<&'a str>,
    path: &'a str,
}

impl<'a> Key<'a> {
    fn of(instance: &'a Instance, links: &'a Links) -> Key<'a> {
        let card = instance.target_label().filter(|_| links.is_serial()).map(|label| &**label);
        Key { suite: &instance.test.suite().name, card, path: &links.path }
    }
}

struct Node<'a> {
    links: &'a Links,
    instances: Vec<usize>,
}

/// The entries of a run. Instances are named by their positions in the list that it was made from.
pub struct Graph<'a>(IndexMap<Key<'a>, Node<'a>>);

impl<'a> Graph<'a> {
    pub fn of(instances: &'a [Instance]) -> Graph<'a> {
        let mut nodes = IndexMap::new();
        for (position, instance) in instances.iter().enumerate() {
            if let Some(links) = instance.test.format.links() {
                let node = nodes.entry(Key::of(instance, links)).or_insert(Node { links, instances: Vec::new() });
                node.instances.push(position);
            }
        }
        Graph(nodes)
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.0.len()).map(NodeId)
    }

    pub fn node_of(&self, instance: &'a Instance) -> Option<NodeId> {
        self.0.get_index_of(&Key::of(instance, instance.test.format.links()?)).map(NodeId)
    }

    pub fn links(&self, node: NodeId) -> &'a Links {
        self.0[node.0].links
    }

    pub fn instances(&self, node: NodeId) -> &[usize] {
        &self.0[node.0].instances
    }

    fn key(&self, node: NodeId) -> Key<'a> {
        *self.0.get_index(node.0).expect("only this graph makes its ids").0
    }

    /// The entries of the run that must end before this one, each with whether it must also pass.
    pub fn awaited(&self, node: NodeId) -> impl Iterator<Item = (NodeId, bool)> {
        let key = self.key(node);
        self.links(node).after.iter().filter_map(move |Dependency { path, must_pass }| {
            Some((NodeId(self.0.get_index_of(&Key { path, ..key })?), *must_pass))
        })
    }

    /// The instances of the serial trees in the order in which they run: each entry just after those that it waits for.
    /// Otherwise the order is ctest's if `as_listed`, and else that of the instances.
    pub fn serial_order(&self, as_listed: bool) -> Vec<usize> {
        let mut nodes = Vec::from_iter(self.nodes().filter(|&node| self.links(node).is_serial()));
        let place = |&node: &NodeId| if as_listed { self.links(node).rank } else { node.0 };
        nodes.sort_by_key(|node| (self.key(*node).suite, self.key(*node).card, place(node)));

        let (mut order, mut is_reached) = (Vec::new(), vec![false; self.0.len()]);
        let mut reach = |node: NodeId| !std::mem::replace(&mut is_reached[node.0], true);
        for first in nodes {
            // A chain of dependencies can be too long for recursion.
            let mut path = Vec::from_iter(reach(first).then(|| (first, self.awaited(first))));
            while let Some((node, awaited)) = path.last_mut() {
                match awaited.find(|&(earlier, _)| reach(earlier)) {
                    Some((earlier, _)) => path.push((earlier, self.awaited(earlier))),
                    None => {
                        order.extend(self.instances(*node));
                        path.pop();
                    }
                }
            }
        }
        order
    }
}
