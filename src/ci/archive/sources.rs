//! The files that a build depends on, and whether they are the same on the machine that runs it.
//!
//! They are the files that the build was observed to use, less the system's and the toolchain's, which a runner need
//! not have. Each is named by its path from the source root, since the checkout may move.

use super::format::{Build, sha256};
use crate::format::{Instance, Member};
use rlit_inputs::{self as inputs, Input, Roots, State};
use rlit_os as os;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// How a source's description starts, unless it is the SHA-256 of a file.
const LINK: &str = "link:";
const NAMES: &str = "names:";
/// Followed by the file extensions that count, as a JSON list, and then by one hash for all such files in a folder.
const TREE: &str = "tree:";

/// Stands for a source that changed during the build, and matches nothing.
const UNSTABLE: &str = "unstable";

/// Describes each source once, however many tests share it.
#[derive(Default)]
pub struct Sources {
    /// By path and by the start of the description.
    described: HashMap<(PathBuf, String), Option<String>>,
    /// The start of the description of each tree.
    trees: HashMap<PathBuf, String>,
}

impl Sources {
    /// Notes what can be known before the build: the test's own file, and without observing, all that it may read.
    pub fn add_planned(&mut self, build: &mut Build, instance: &Instance) {
        let suite = instance.test.suite();
        let own = self.describe(&instance.test.source_path(), "", instance);
        build.sources.extend(own.map(|hash| (instance.test.path.to_string(), hash)));
        let Some(job) = instance.job() else { return };
        if inputs::can_observe("every file of the suite counts as a source of every build") {
            return;
        }
        let roots = Roots::new(&suite.source_root, &suite.exec_root);
        for place in inputs::assumed_places(&roots, &job.work.commands(Member { instance, job }, &[])) {
            // Reports and archives that appear beside the tests later are told apart by their extensions.
            let kind = self.trees.entry(place.clone()).or_insert_with(|| {
                let mut extensions: BTreeSet<_> = files_under(&place, instance).map(|file| extension(&file)).collect();
                extensions.retain(|extension| !["gz", "tgz"].contains(&extension.as_str()));
                format!("{TREE}{}:", serde_json::json!(extensions))
            });
            let kind = kind.clone();
            build
                .sources
                .extend(self.describe(&place, &kind, instance).map(|it| (name_from(roots.source(), &place), it)));
        }
    }

    /// Notes what the build was observed to use.
    pub fn add_observed(&mut self, build: &mut Build, instance: &Instance, observed: &[Input]) {
        let suite = instance.test.suite();
        let roots = Roots::new(&suite.source_root, &suite.exec_root);
        let toolchains = toolchain_folders(instance, &roots);
        for input in observed.iter().filter(|input| is_source(&input.path, &roots, &toolchains)) {
            let name = name_from(roots.source(), &input.path);
            let kind = match input.state {
                State::Missing => {
                    build.missed.insert(name);
                    continue;
                }
                State::File(..) | State::Unknown => "",
                State::Link(_) => LINK,
                State::Listing(_) if roots.contains(&input.path) => NAMES,
                _ => continue,
            };
            let description =
                self.describe(&input.path, kind, instance).filter(|_| input.change_at(&input.path).is_none());
            // A link into the checkout leads elsewhere once that has moved, so what it leads to stands for it.
            let is_absolute_link = matches!(&input.state, State::Link(target) if target.is_absolute());
            if !is_absolute_link || input.path.is_file() {
                let description = if is_absolute_link { self.describe(&input.path, "", instance) } else { description };
                build.sources.entry(name).or_insert(description.unwrap_or(UNSTABLE.to_owned()));
            }
        }
    }

    /// Says what differs from the build's sources here, if anything does.
    pub fn check(&mut self, build: &Build, instance: &Instance) -> Result<(), String> {
        let root = &instance.test.suite().source_root;
        for (name, recorded) in &build.sources {
            let kind = match recorded.starts_with(TREE) {
                true => recorded.trim_end_matches(|c| c != ':'),
                false => [LINK, NAMES].into_iter().find(|kind| recorded.starts_with(kind)).unwrap_or(""),
            };
            match self.describe(&root.join(name), kind, instance) {
                Some(now) if now == *recorded => {}
                Some(_) if kind.starts_with(TREE) => {
                    return Err(format!("a source in {name} has changed since the build"));
                }
                Some(_) => return Err(format!("the source {name} has changed since the build")),
                // A runner may be given the suite alone, without the headers and tools beside it.
                None if name.starts_with("../") && !root.join(name).exists() => {}
                None => return Err(format!("the source {name} has changed since the build: it is gone")),
            }
        }
        match build.missed.iter().find(|name| root.join(name).exists()) {
            Some(name) => Err(format!("{name} has appeared since the build, which looked for it")),
            None => Ok(()),
        }
    }

    /// The description of what is at `path` that starts with `kind`, or `None` if no such thing is there.
    fn describe(&mut self, path: &Path, kind: &str, instance: &Instance) -> Option<String> {
        let of_file = |path: &Path| os::open_regular_file(path).and_then(sha256).ok();
        let describe = || {
            let rest = match kind {
                "" => of_file(path)?,
                LINK => path.read_link().ok()?.to_string_lossy().into_owned(),
                NAMES => match inputs::listing(path) {
                    State::Listing(digest) => digest.as_str().to_owned(),
                    _ => return None,
                },
                _ => {
                    let extensions: Vec<String> =
                        serde_json::from_str(kind.strip_prefix(TREE)?.strip_suffix(':')?).ok()?;
                    let files = files_under(path.exists().then_some(path)?, instance);
                    let counted = files.filter(|file| extensions.contains(&extension(file)));
                    let rows: BTreeSet<_> = counted.map(|file| (name_from(path, &file), of_file(&file))).collect();
                    sha256(serde_json::json!(rows).to_string().as_bytes()).ok()?
                }
            };
            Some(format!("{kind}{rest}"))
        };
        self.described.entry((path.to_owned(), kind.to_owned())).or_insert_with(describe).clone()
    }
}

fn files_under(place: &Path, instance: &Instance) -> impl Iterator<Item = PathBuf> {
    inputs::sources_under(place, &instance.test.suite().exec_root)
}

fn extension(file: &Path) -> String {
    file.extension().unwrap_or_default().to_string_lossy().into_owned()
}

/// Where the test's programs and libraries are installed: the folders that it searches for them, or those above.
fn toolchain_folders(instance: &Instance, roots: &Roots) -> Vec<PathBuf> {
    let env = &instance.test.config().env;
    let lists = ["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(|name| env.get(OsStr::new(name)));
    let folders = lists.flat_map(std::env::split_paths).map(|folder| rlit_os::real_path(&folder));
    let installation = |folder: PathBuf| match folder.parent() {
        Some(above) if !roots.source().starts_with(above) => above.to_owned(),
        _ => folder,
    };
    folders.map(installation).filter(|folder| !roots.source().starts_with(folder)).collect()
}

/// Whether `path` belongs to the project, and is not something that tests make.
fn is_source(path: &Path, roots: &Roots, toolchains: &[PathBuf]) -> bool {
    let name = name_from(roots.source(), path);
    // Outside the project, hidden folders hold the settings of the user who built.
    let is_hidden = || name.split('/').any(|part| part.starts_with('.') && part != "..");
    let is_beside = || roots.is_near(path) && !toolchains.iter().any(|folder| path.starts_with(folder)) && !is_hidden();
    (roots.contains(path) || is_beside()) && !name.split('/').any(|part| part == "Output")
}

/// The way from `root` to `path`, with `/` between its parts.
fn name_from(root: &Path, path: &Path) -> String {
    let shared = root.iter().zip(path).take_while(|(a, b)| a == b).count();
    let up = root.iter().skip(shared).map(|_| "..".into());
    let parts: Vec<_> = up.chain(path.iter().skip(shared).map(OsStr::to_string_lossy)).collect();
    if parts.is_empty() { ".".to_owned() } else { parts.join("/") }
}
