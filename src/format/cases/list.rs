//! Makes a test of every case of a folder's programs.

use super::attempt::says_no_device;
use super::find::{self, ProgramFile, UNLISTED};
use super::googletest::{FILTER_VARIABLE, SHARD_VARIABLES};
use super::listing::Command;
use super::plan::{CaseTest, Listed};
use super::program::Program;
use super::runtimes::Membership;
use super::stand_in::{StandIn, Trouble};
use crate::config::TestPrograms;
use crate::executable::Framework;
use crate::format::{Format, Place, Test};

use rayon::prelude::*;
use rlit_base::diag;
use rlit_os as os;
use std::collections::HashSet;
use std::sync::Arc;

/// The cases of the programs in a folder, or of the one program that was named.
pub fn list(place: &Place<'_>, kinds: &[(Framework, Arc<TestPrograms>)]) -> Vec<Test> {
    let mut files = Vec::new();
    for (framework, settings) in kinds {
        let found = find::programs(place, settings, |_| {}).into_iter();
        files.extend(found.map(|file| (*framework, with_stable_name(file, settings))));
    }
    if kinds.len() > 1 {
        drop_other_framework(place, &mut files);
    }
    // Without sharding, lit leaves the program out of its cases' names. That cannot be where two programs would clash.
    let wants_short_names = !place.options.gtest_sharding;
    let mut listed: Vec<_> =
        files.into_par_iter().map(|(framework, file)| list_program(place, framework, file)).collect();
    let programs = || listed.iter().flatten();
    let mut seen = HashSet::new();
    let has_short_names =
        wants_short_names && programs().all(|it| it.program.ids().all(|id| seen.insert(&it.program.case(id).name)));
    warn_of_idle_filter(place, &listed);

    let mut tests = Vec::new();
    let test = |path: String, format: Arc<dyn Format>| Test {
        folder: place.folder.clone(),
        path: path.into(),
        group: None,
        format,
    };
    for program in listed.drain(..) {
        let listed = match program {
            Ok(listed) => Arc::new(listed),
            Err((path, stand_in)) => {
                tests.push(test(path, stand_in));
                continue;
            }
        };
        let prefix = match listed.framework {
            Framework::GoogleTest if has_short_names => find::with_slash(place.path),
            _ => format!("{}/", listed.file.name),
        };
        let mut position = 0;
        for id in listed.program.ids() {
            tests.push(test(listed.path_of(&prefix, id), Arc::new(CaseTest { listed: listed.clone(), id, position })));
            position += u32::from(!listed.program.case(id).hidden);
        }
    }
    tests
}

/// A program in one of the `subdirs` has the same name whether it is reached from the folder above or from its own.
fn with_stable_name(mut file: ProgramFile, settings: &TestPrograms) -> ProgramFile {
    if let Some((folder, program)) = file.name.rsplit_once("/./")
        && settings.subdirs.iter().any(|subdir| format!("/{folder}").ends_with(&format!("/{subdir}")))
    {
        file.name = format!("{folder}/{program}");
    }
    let word = file.argv.iter_mut().find(|word| **word == *file.path.as_os_str());
    file.path = file.path.components().collect();
    word.into_iter().for_each(|word| *word = file.path.clone().into());
    file
}

/// Where both tables of a config take a file, its contents decide. If they do not, it is GoogleTest's.
fn drop_other_framework(place: &Place<'_>, files: &mut Vec<(Framework, ProgramFile)>) {
    let mut seen = HashSet::new();
    let shared: HashSet<_> =
        files.iter().filter(|(_, it)| !seen.insert(&it.path)).map(|(_, it)| it.path.clone()).collect();
    files.retain(|(framework, file)| {
        let actual = || Framework::of_program(&file.path, &place.folder.config.env).unwrap_or(Framework::GoogleTest);
        !shared.contains(&file.path) || *framework == actual()
    });
}

/// The error is a test that stands for the program, with its path, so that the program does not vanish from the run.
fn list_program(
    place: &Place<'_>,
    framework: Framework,
    file: ProgramFile,
) -> Result<Listed, (String, Arc<dyn Format>)> {
    let config = &place.folder.config;
    let mut command = file.listing_command(place);
    let is_googletest = framework == Framework::GoogleTest;
    for name in SHARD_VARIABLES.into_iter().filter(|_| is_googletest) {
        command.env.extend(std::env::var_os(name).map(|value| (name.into(), value)));
    }
    let is_narrowed =
        is_googletest && [FILTER_VARIABLE, SHARD_VARIABLES[0]].iter().any(|it| command.variable(it).is_some());
    let membership = Membership::new(file.path.clone());
    emulate(&mut command, &membership, place);
    let (path, trouble) = match Program::list(framework, &command, &[], find::time_to_list(config)) {
        Ok(program) if is_narrowed || program.ids().next().is_some() => {
            let visible = program.ids().filter(|&id| !program.case(id).hidden).count();
            if visible == 0 && !is_narrowed {
                diag::warn(format_args!("every case of '{}' is disabled or hidden", file.path.display()));
            }
            let (one_process, lit_shards) =
                (!place.options.gtest_sharding, find::shard_count(visible, os::usable_cores()));
            let key = format!("{} :: {}", place.folder.suite.name, file.path.display()).into();
            return Ok(Listed { framework, file, program, membership, key, one_process, lit_shards });
        }
        Ok(_) => {
            diag::warn(format_args!("'{}' lists no cases", file.path.display()));
            (file.name.clone(), Trouble::NoCases(Arc::new(file)))
        }
        Err(error) => {
            let (what, name) = match framework {
                Framework::GoogleTest => ("google-tests", UNLISTED),
                Framework::Catch2 => ("Catch2 cases", "failed_to_discover_tests_from_catch2"),
            };
            let message = format!("unable to discover {what} in '{}': {error}", file.path.display());
            let found_no_device = error.output.is_some_and(|output| says_no_device(&output));
            if !found_no_device {
                diag::warn(&message);
            }
            (
                format!("{}/{name}", file.name),
                Trouble::Unlisted { message: format!("{message}\n").into(), found_no_device },
            )
        }
    };
    Err((path, Arc::new(StandIn { membership, trouble })))
}

/// Puts the command that lists a program's cases under an emulator, if that is where the program finds its devices.
fn emulate(command: &mut Command, membership: &Membership, place: &Place<'_>) -> Option<()> {
    let config = &place.folder.config;
    config.backends.iter().find(|spec| spec.emulator.is_some())?;
    let linked = config.backends.iter().filter(|spec| membership.uses(spec.runtime, config)).map(|spec| &**spec);
    let (words, pinning) =
        place.options.planned_on.as_ref()?.emulation_for_listing(&Vec::from_iter(linked), &config.env)?;
    command.argv.splice(..0, words);
    command.env.extend(pinning);
    Some(())
}

/// A filter that leaves a whole folder with no case is most likely misspelt.
fn warn_of_idle_filter<E>(place: &Place<'_>, listed: &[Result<Listed, E>]) {
    let Some(filter) = place.folder.config.env.get(std::ffi::OsStr::new(FILTER_VARIABLE)) else { return };
    let programs: Vec<_> = listed.iter().flatten().filter(|it| it.framework == Framework::GoogleTest).collect();
    if !programs.is_empty() && programs.iter().all(|it| it.program.ids().next().is_none()) {
        find::warn_of_idle_filter(filter, programs.iter().map(|it| &it.file));
    }
}
