//! The code keeps to the layout that `docs/architecture.md` describes.

use crate::support::project;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// A file's module path: `["run", "retry"]`, or `["run"]` for `run/mod.rs`.
type Module = Vec<String>;

/// The `src` folder of the `rlit` package, and of each crate.
fn roots() -> Vec<PathBuf> {
    let crates = project("crates").read_dir().unwrap().map(|entry| entry.unwrap().path().join("src"));
    [project("src")].into_iter().chain(crates).collect()
}

/// Each file below `root`, without its comments and unit tests.
fn sources(root: &Path) -> BTreeMap<Module, String> {
    let files = walkdir::WalkDir::new(root).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| {
        let name = path.strip_prefix(root).unwrap().with_extension("");
        let module: Module =
            name.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|it| it != "mod").collect();
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        (module, code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))
    };
    let mut sources: BTreeMap<_, _> =
        files.filter(|path| path.extension().is_some_and(|it| it == "rs")).map(read).collect();
    sources.retain(|module, _| !["lib", "main", "fuzzing", "tests"].contains(&&**module.last().unwrap()));
    sources
}

/// The paths that one `use` tree or qualified name stands for. It is consumed from `text`.
fn expand(prefix: &[String], text: &mut &str, paths: &mut Vec<Module>) {
    let mut path = prefix.to_vec();
    loop {
        *text = text.trim_start();
        if let Some(rest) = text.strip_prefix('{') {
            *text = rest;
            while !text.trim_start().starts_with('}') {
                expand(&path, text, paths);
                *text = text[text.find([',', '}']).unwrap()..].trim_start_matches(',');
            }
            *text = &text.trim_start()[1..];
            return;
        }
        let (name, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
        match name {
            "super" => drop(path.pop()),
            "crate" => path.clear(),
            "self" | "" => {}
            name => path.push(name.to_owned()),
        }
        *text = rest.strip_prefix("::").unwrap_or(rest);
        if !rest.starts_with("::") {
            return paths.push(path);
        }
    }
}

/// For each file, the files that it names. A name that a `mod.rs` passes on counts for the file that defines it.
fn imports(root: &Path) -> BTreeMap<Module, BTreeSet<Module>> {
    let sources = sources(root);
    let named_by = |start: &Regex, module: &Module, text: &str| {
        let mut paths = Vec::new();
        start.captures_iter(text).for_each(|it| expand(module, &mut &text[it.get(1).unwrap().start()..], &mut paths));
        paths
    };
    let (any_path, passed_on) =
        (Regex::new(r"[^\w:$](crate::|super::)").unwrap(), Regex::new(r"pub use (\w+::)").unwrap());
    let file_of =
        |path: &Module| (1..=path.len()).rev().map(|n| path[..n].to_vec()).find(|it| sources.contains_key(it));
    let passed: BTreeMap<_, _> =
        sources.iter().map(|(module, text)| (module, named_by(&passed_on, module, text))).collect();
    let definer = |path: &Module| {
        let file = file_of(path)?;
        let origin = passed[&file].iter().find(|origin| origin.last() == path.get(file.len()));
        origin.and_then(file_of).or(Some(file))
    };
    let of_file = |(module, text): (&Module, &String)| {
        (module.clone(), named_by(&any_path, module, text).iter().filter_map(definer).collect())
    };
    sources.iter().map(of_file).collect()
}

#[test]
fn a_module_imports_only_those_above_it_in_the_table() {
    let page = std::fs::read_to_string(project("docs/architecture.md")).unwrap();
    let row = Regex::new(r"(?m)^\| `(\w+)(?:/|\.rs)` \|").unwrap();
    let order: Vec<_> =
        row.captures_iter(page.split("\n## Modules").nth(1).unwrap()).map(|it| it[1].to_owned()).collect();
    let rank = |module: &Module| {
        order.iter().position(|it| *it == module[0]).unwrap_or_else(|| panic!("{module:?} is not in the table"))
    };
    let imports = imports(&project("src"));
    let pairs = imports.iter().flat_map(|(file, named)| named.iter().map(move |other| (file, other)));
    let upward: Vec<_> = pairs.filter(|(file, other)| rank(other) > rank(file)).collect();
    assert!(upward.is_empty(), "{upward:#?}");
    assert_eq!(BTreeSet::from_iter(&order), imports.keys().map(|module| &module[0]).collect());
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let of_workers = &imports(&project("src"))[&vec!["run".to_owned(), "workers".to_owned()]];
    assert!(of_workers.iter().any(|it| it == &["run", "dispatcher"]));
    roots().iter().map(|root| imports(root)).for_each(assert_no_circle);
}

fn assert_no_circle(mut imports: BTreeMap<Module, BTreeSet<Module>>) {
    // A `mod.rs` and the files below it may name each other.
    for (file, named) in &mut imports {
        named.retain(|other| !file.starts_with(other));
    }
    // What is left when every file that imports nothing, or that nothing imports, has been taken away lies on a circle.
    loop {
        let (before, named) = (imports.clone(), BTreeSet::from_iter(imports.values().flatten().cloned()));
        imports.retain(|file, its| named.contains(file) && its.iter().any(|other| before.contains_key(other)));
        if imports.len() == before.len() {
            break;
        }
    }
    let show = |(file, named): (&Module, &BTreeSet<Module>)| {
        let named: Vec<_> = named.iter().filter(|it| imports.contains_key(*it)).map(|it| it.join("/")).collect();
        format!("{} -> {}\n", file.join("/"), named.join(", "))
    };
    assert!(imports.is_empty(), "{}", imports.iter().map(show).collect::<String>());
}

#[test]
fn only_the_command_line_uses_clap() {
    let users =
        sources(&project("src")).into_iter().filter(|(module, text)| module[0] != "cli" && text.contains("clap"));
    assert_eq!(Vec::from_iter(users.map(|(module, _)| module)), Vec::<Module>::new());
}

/// The types keep other code from changing a verdict. This closes the two ways around them.
#[test]
fn only_the_verdict_function_decides() {
    let users = |pattern: &str| {
        let pattern = Regex::new(pattern).unwrap();
        let roots = roots().into_iter().filter(|root| !root.ends_with("verdict/src"));
        let sources = roots.flat_map(|root| sources(&root)).filter(|(_, text)| pattern.is_match(text));
        Vec::from_iter(sources.map(|(module, _)| module.join("/")))
    };
    assert_eq!(users(r"Decided::stored|result\.last = "), ["report/results/read"]);
    // Catch2 reports these two itself, for a case that is tagged to fail.
    assert_eq!(
        users(r"(new\(|=> \(?|\{ |[^=!]= )Verdict::(XFail|XPass|FlakyPass|Fixed)\b[^=|]*?[,;)}]"),
        ["format/cases/attempt"]
    );
}
