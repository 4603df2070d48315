//! Turns what a test has used into its record, once it has ended.

use super::{Asker, Look, Seen, Uses, Write, Written};
use crate::habits::{Kind, Tolerance, rlit_program};
use crate::machine::{gpus_and_drivers, host_name};
use crate::record::{Input, Record};
use crate::state::{Found, LARGEST_FILE, State, attributes, listing, time_and_links};
use crate::temporary;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// A compiler that loads such a file checks the times of the headers in it.
const PRECOMPILED: [&str; 2] = ["pch", "pcm"];

impl Seen {
    fn is_too_large(&self) -> bool {
        matches!(self.found, Found::File(stamp) if stamp.size > LARGEST_FILE.0)
    }

    fn has_changed(&self, input: &Input) -> bool {
        match (&self.found, Found::at(&input.path)) {
            // It was hashed when it was used. A new hard link to it is no change.
            (Found::File(then), Found::File(now)) if self.state.is_some() => {
                !then.has_same_contents_time(&now)
                    || Input { times: None, ..input.clone() }.change_at(&input.path).is_some()
            }
            (Found::Folder, Found::Folder) => input.change_at(&input.path).is_some(),
            (then, now) => *then != now,
        }
    }
}

impl Written {
    /// What must be at the path for the test to go as it did, where what it has `left` there would not do.
    fn needed_before(&self, left: &Found) -> Option<State> {
        let (kind, tolerance) = self.prepared?;
        let needed = match left {
            Found::File(stamp) if stamp.size == 0 => Tolerance::EmptyFile,
            Found::Folder => Tolerance::Anything,
            _ => Tolerance::File,
        };
        match (&self.before, left) {
            (Found::Missing, Found::Missing) => Some(State::Missing),
            (Found::Missing, _) => (tolerance < needed).then_some(State::Missing),
            // rlit's own `rm` may have been without `-f`.
            (Found::Folder, Found::Missing) if kind == Kind::Rlit => Some(State::Folder),
            (_, Found::Missing) if kind == Kind::Rlit => Some(State::AnyFile),
            _ => (tolerance < needed).then_some(State::AnyFile),
        }
    }
}

/// What holds for all the inputs of one test.
struct Overview<'a> {
    uses: &'a Uses,
    written_folders: HashSet<&'a Path>,
    /// The folders in which it looked at something.
    searched_folders: HashSet<&'a Path>,
    uses_precompiled: bool,
}

impl<'a> Overview<'a> {
    fn of(uses: &'a Uses) -> Overview<'a> {
        let is_precompiled = |(path, seen): (&PathBuf, &Seen)| {
            seen.stamp.is_some() && path.extension().is_some_and(|it| PRECOMPILED.iter().any(|known| it == *known))
        };
        Overview {
            uses,
            written_folders: uses.written.keys().filter_map(|path| path.parent()).collect(),
            searched_folders: uses.seen.keys().filter_map(|path| path.parent()).collect(),
            uses_precompiled: uses.seen.iter().any(is_precompiled),
        }
    }

    fn times_count(&self, path: &Path, seen: &Seen) -> bool {
        let is_asked = seen.asker > Asker::Shell || (seen.asker == Asker::Shell && self.uses.shells_compare_times);
        match seen.found {
            // The loader and Python ask about the folders that they search, and only to see that those exist.
            Found::Folder => {
                let is_searched = || seen.look == Look::List || self.searched_folders.contains(path);
                let is_ever_new = || self.written_folders.contains(path) || self.uses.scope.is_made_on_demand(path);
                is_asked && (seen.asker != Asker::Program || !is_searched()) && !is_ever_new()
            }
            Found::File(_) => (is_asked || self.uses_precompiled) && rlit_program().is_none_or(|rlit| rlit != path),
            _ => is_asked,
        }
    }

    fn input(&self, path: &Path, seen: &Seen) -> Input {
        let state = match (&seen.state, &seen.found) {
            (Some(state), _) => state.clone(),
            (None, Found::File(_)) if seen.look == Look::Presence => return Input::bare(path, State::AnyFile),
            (None, Found::Folder) if self.uses.scope.is_made_on_demand(path) => State::MadeFolder,
            (None, found) => found.state(path),
        };
        Input {
            path: path.to_owned(),
            state,
            token: seen.token,
            attributes: seen.attributes.or_else(|| seen.stamp.map(|stamp| attributes(&stamp, path))),
            times: seen.stamp.filter(|_| self.times_count(path, seen)).map(|stamp| time_and_links(&stamp)),
        }
    }
}

impl Uses {
    /// The inputs that only somebody else could change. Listings and hard links are taken as the test left them.
    pub fn sources(&self) -> Vec<Input> {
        let overview = Overview::of(self);
        let is_source = |path: &Path| !self.may_have_written(path) && !self.scope.is_scratch(path);
        let source = |(path, seen): (&PathBuf, &Seen)| match &seen.state {
            Some(State::Listing(_)) if overview.written_folders.contains(&**path) => {
                Input { state: listing(path), ..overview.input(path, seen) }
            }
            _ => match (&seen.found, Found::at(path)) {
                // The test may have made a hard link to it.
                (Found::File(then), Found::File(now)) if then.has_same_contents_time(&now) => {
                    let input = overview.input(path, seen);
                    Input { times: input.times.map(|_| time_and_links(&now)), ..input }
                }
                _ => overview.input(path, seen),
            },
        };
        self.seen.iter().filter(|(path, seen)| is_source(path) && !seen.is_too_large()).map(source).collect()
    }

    /// Whether it wrote only its own scratch files and random names, and read nothing that an earlier run left there.
    pub fn keeps_to_itself(&self) -> bool {
        let is_random = |path: &Path| self.written.get(path).is_some_and(|it| it.write == Write::Temporary);
        let is_own = |path: &Path| self.scope.is_scratch(path) && !self.scope.is_temporary(path);
        let is_of_rlit = |path: &Path| self.scope.is_temporary(path) && self.scope.is_of_rlit(path);
        let is_private = |path: &PathBuf| {
            is_own(path) || is_of_rlit(path) || self.around_caches.contains(path) || path.ancestors().any(is_random)
        };
        self.written.keys().all(is_private)
            && !self.seen.iter().any(|(path, seen)| is_own(path) && seen.look > Look::Presence)
    }

    /// Hashes the inputs, and checks that nobody else has changed them meanwhile.
    pub fn finish(&self) -> Record {
        let mut record = Record {
            gpus: self.uses_gpu.then(|| gpus_and_drivers().clone()),
            // GPU runtimes ask for it of their own accord.
            host: (self.asked_host_name && !self.uses_gpu).then(host_name),
            start_folder: self.scope.start_folder().filter(|_| self.used_start_folder).map(Path::to_owned),
            doubt: self.doubt.clone(),
            ..Record::default()
        };
        self.add_inputs(&mut record);
        self.add_writes(&mut record);
        let in_temporary = record.inputs.extract_if(.., |input| self.scope.is_temporary(&input.path));
        record.temporary = in_temporary.map(|it| Input { path: self.scope.within_temporary(&it.path), ..it }).collect();
        record.sort();
        record
    }

    fn add_inputs(&self, record: &mut Record) {
        let overview = Overview::of(self);
        for (path, seen) in self.seen.iter().filter(|(path, _)| !self.around_caches.contains(*path)) {
            // It looked at what it had made itself, and has removed that again.
            let was_missing = self.written.get(path).is_some_and(|it| it.before == Found::Missing);
            if was_missing && Found::at(path) == Found::Missing {
                record.inputs.push(Input::bare(path, State::Missing));
                continue;
            }
            let input = overview.input(path, seen);
            if seen.is_too_large() && input.state != State::AnyFile {
                record.doubt.get_or_insert(format!("used {}, which is larger than {LARGEST_FILE}", path.display()));
            }
            let wrote_it = self.may_have_written(path)
                || (seen.state.is_some() && overview.written_folders.contains(&**path))
                || self.scope.is_temporary_folder(path);
            if input.state == State::Unknown || (!wrote_it && seen.has_changed(&input)) {
                record.doubt.get_or_insert(format!("used {}, which changed meanwhile", path.display()));
            }
            record.inputs.push(input);
        }
    }

    fn add_writes(&self, record: &mut Record) {
        let is_random = |path| self.written.get(path).is_some_and(|it| it.write == Write::Temporary);
        let mut random_leftovers = Vec::new();
        for (path, written) in self.written.iter().filter(|(path, _)| !self.around_caches.contains(*path)) {
            let left = Found::at(path);
            if path.ancestors().any(is_random) {
                random_leftovers.extend((left != Found::Missing).then_some(path));
                if written.write == Write::Temporary && left == Found::Missing && !self.scope.is_temporary(path) {
                    record.inputs.push(Input::bare(path, State::Missing));
                }
                continue;
            }
            if !path.parent().is_some_and(|folder| self.is_replaced(folder)) {
                record.inputs.extend(written.needed_before(&left).map(|state| Input::bare(path, state)));
            }
            if self.scope.is_temporary(path) && left != written.before {
                temporary::left(path);
                record.left_in_temporary = Some(self.scope.within_temporary(path));
            } else if !self.scope.is_scratch(path) {
                record.outputs.push(self.output(path, written, &left));
            }
        }
        // Another test can find a random name only through a file that names it.
        if record.outputs.iter().any(|output| matches!(output.state, State::File(..) | State::Link(_))) {
            for path in random_leftovers {
                match self.scope.is_temporary(path) {
                    true if path.is_dir() => {}
                    true => record.left_in_temporary = Some(self.scope.within_temporary(path)),
                    false => record.outputs.push(Input::now(path.clone())),
                }
            }
        }
    }

    /// The time of an output counts unless it is simply that of the test.
    fn output(&self, path: &Path, written: &Written, left: &Found) -> Input {
        let times = match left {
            Found::File(stamp) if *left == written.before || !stamp.was_written_since(self.began) => Some(stamp),
            _ => None,
        };
        Input { times: times.map(time_and_links), ..Input::now(path.to_owned()) }
    }
}
