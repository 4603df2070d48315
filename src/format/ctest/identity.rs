//! What `-j auto` knows an entry by, from one run to the next.

use super::plan::EntryTest;
use crate::format::Instance;
use rlit_inputs::Digest;
use std::any::Any;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The entry's path, with its card under `--each-device`. The cases of a split entry share it.
    pub name: String,
    /// A digest of how it is started, wherever its tree lies.
    pub command: String,
}

impl Identity {
    /// `None` for a test that is no CTest entry.
    pub fn of(instance: &Instance) -> Option<Identity> {
        let EntryTest { entry, links, case, .. } = (&*instance.test.format as &dyn Any).downcast_ref()?;
        let properties = &entry.properties;
        let how = (&entry.command, entry.folder(), &properties.environment, &properties.environment_modification);
        // What a batch was seen to do is recorded for each of its entries, so it says nothing of one by itself.
        let how = format!("{how:?} {}", case.is_some()).replace(&*entry.tree.root.to_string_lossy(), "");
        Some(Identity {
            name: instance.target_label().map_or(links.path.to_string(), |label| format!("{} [{label}]", links.path)),
            command: Digest::of([how]).as_str()[..16].to_owned(),
        })
    }
}
