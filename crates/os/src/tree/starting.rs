//! What a [`Starter`] needs of a tree.

use super::{State, Tree};
use crate::{Launch, Starter, clock, sys};
use std::io;
use std::sync::Arc;

impl State {
    pub(super) fn group(&mut self) -> io::Result<&mut sys::Group> {
        match &mut self.group {
            Some(group) => Ok(group),
            none => Ok(none.insert(sys::Group::new()?)),
        }
    }

    /// Offers a program to the starter. The time that this takes is not the test's, so its deadline moves.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(super) fn offer(&mut self, launch: &Launch<'_>) -> Option<sys::Child> {
        let (starter, signals, began) = (self.starter.clone()?, self.conventions.signals, clock::now());
        #[cfg(target_os = "linux")]
        let child = self.group().ok()?.start_by(&*starter, launch, signals);
        #[cfg(not(target_os = "linux"))]
        let child = None;
        self.deadline = self.deadline.and_then(|at| at.checked_add(clock::since(began)));
        child
    }
}

impl Tree {
    /// Offers the tree's programs to `starter` from now on.
    pub fn set_starter(&self, starter: Arc<dyn Starter>) {
        self.state().starter = Some(starter);
    }

    pub fn starter(&self) -> Option<Arc<dyn Starter>> {
        self.state().starter.clone()
    }

    /// A new tree with one program, and that program's id. The calling thread traces the program, and must outlive it.
    /// Nothing may be asked of the tree until the tracing has ended.
    #[cfg(target_os = "linux")]
    pub fn of_traced(launch: &Launch<'_>, signals: crate::Signals) -> io::Result<(Tree, u32)> {
        let (tree, mut group) = (Tree::default(), sys::Group::new()?);
        let child = Arc::new(group.spawn_traced(launch, signals)?);
        let pid = child.pid();
        tree.state().children.push(child);
        tree.state().group = Some(group);
        Ok((tree, pid))
    }
}
