//! The Markdown pages lead somewhere, and name only flags and variables that rlit has.

use crate::support::{Dir, project};
use regex::Regex;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn files_below(folder: &str) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(project(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    entries.filter(|path| path.is_file())
}

fn pages() -> Vec<(PathBuf, String)> {
    let below = ["docs", "crates"].into_iter().flat_map(files_below);
    let pages = below.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let pages = pages.chain(["README.md", "CHANGELOG.md", "fuzz/README.md"].map(project));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The first group of each match.
fn found<'t>(pattern: &str, text: &'t str) -> Vec<&'t str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|it| it.get(1).unwrap().as_str()).collect()
}

fn without_blocks(text: &str) -> String {
    text.split("```").step_by(2).collect()
}

/// As GitHub makes them from the headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.replace(' ', "-")
    };
    found(r"(?m)^#+ (.*)", &without_blocks(&std::fs::read_to_string(page).unwrap())).into_iter().map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut links, mut dead) = (0, Vec::new());
    for (page, text) in pages() {
        for link in found(r"\]\(([^):]+)\)", &without_blocks(&text)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            links += 1;
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor)) {
                dead.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(links > 100 && dead.is_empty(), "{dead:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = std::fs::read_to_string(project("README.md")).unwrap();
    let names = files_below("docs").map(|path| format!("(docs/{})", path.file_name().unwrap().display()));
    assert_eq!(Vec::from_iter(names.filter(|link| !readme.contains(link))), [""; 0]);
}

#[test]
fn every_flag_in_an_rlit_command_exists() {
    let help = Dir::new().rlit(&["--help"]).stdout;
    let known = BTreeSet::from_iter(found(r"(--[a-z][a-z-]+)", &help));
    // What is quoted, or follows one of these flags, is for another program.
    let for_others = Regex::new(r"'[^']*'|--(tool|pytest) .*").unwrap();
    let mut named = BTreeSet::new();
    for (_, text) in pages() {
        for command in found(r"(?m)(?:^|[ `(])rlit ([^`#|\n]*)", &text) {
            named.extend(
                found(r"(?:^| )(--[a-z][a-z-]+)", &for_others.replace_all(command, "")).into_iter().map(String::from),
            );
        }
    }
    assert!(named.len() > 30);
    // The help leaves out the flags of ctest, which rlit takes on a tree.
    let tree = Dir::new();
    tree.write("CTestTestfile.cmake", "");
    let is_unknown = |flag: &&str| !known.contains(flag) && tree.rlit(&[flag]).stderr.contains("unexpected argument");
    let flags = named.iter().map(String::as_str).chain(["--no-such-flag"]);
    assert_eq!(Vec::from_iter(flags.filter(is_unknown)), ["--no-such-flag"]);
}

#[test]
fn every_variable_that_a_page_names_is_in_the_code() {
    let files = ["src", "crates", "tests", "cmake", "include", "examples"].into_iter().flat_map(files_below);
    let files = files.filter(|path| path.extension().is_none_or(|it| it != "md"));
    let code = String::from_iter(files.filter_map(|path| std::fs::read_to_string(path).ok()));
    let (pages, variable) = (String::from_iter(pages().into_iter().map(|(_, text)| text)), r"\b(RLIT_[A-Z_]+)");
    let [known, named] = [&code, &pages].map(|text| BTreeSet::from_iter(found(variable, text)));
    assert!(named.len() > 10);
    assert_eq!(Vec::from_iter(named.difference(&known)), [&""; 0]);
}
