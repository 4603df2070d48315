//! `--live`: says which test each line of an execution's output belongs to.

use crate::event::LiveOutput;
use crate::format::Member;
use rlit_os::Tree;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Voice {
    /// The name of each member.
    names: Vec<String>,
    /// A program's output may come before the news that its case began, so its reader names the case itself.
    by_case: HashMap<String, usize>,
    /// The member that began last.
    current: AtomicUsize,
}

impl Voice {
    /// Has the output of the programs in `tree` sent to `output`.
    pub fn attach(tree: &Tree, members: &[Member<'_>], output: LiveOutput) -> Arc<Voice> {
        let cases = members.iter().enumerate();
        let voice = Arc::new(Voice {
            names: members.iter().map(|member| member.instance.name().to_string()).collect(),
            by_case: cases.filter_map(|(at, it)| Some((it.instance.test.format.case_name()?.to_owned(), at))).collect(),
            current: AtomicUsize::new(0),
        });
        let shared = voice.clone();
        tree.set_audience(Arc::new(move |case, lines| {
            let current = &shared.names[shared.current.load(Ordering::Relaxed)];
            match case.map(|case| (case, shared.by_case.get(case))) {
                None => output(current, lines),
                Some((_, Some(&member))) => output(&shared.names[member], lines),
                Some((case, None)) => output(&format!("{current}: {case}"), lines),
            }
        }));
        voice
    }

    pub fn began(&self, member: usize) {
        self.current.store(member, Ordering::Relaxed);
    }
}
