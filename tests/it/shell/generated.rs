//! Random RUN lines must get lit 23's verdicts, and the tests that pass must leave the same files.
//!
//! The long run is `RLIT_CASES=10000 RLIT_SEED=2 cargo test --test it shell::generated -- --nocapture`.
//! No generated word holds `/` or `..` at random, so every command stays in its test's folder.

use super::{PYTHON_CONFIG, lit, rlit_with, setting, test_file};
use crate::support::{Answer, Dir, need_lit};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const BATCH: usize = 2500;

const FILES: &[&str] = &["a", "b", "a2", "d/c", "none", "d", "'s p'"];
const TARGETS: &[&str] = &["a", "b", "a2", "new", "new", "'s p'", "2", "d/c", "a?"];
const FOLDERS: &[&str] = &["d", "e", "d/e", "e/f/g", "a", "d/../e"];
const GLOBS: &[&str] = &["a*", "?", "*/c", "[ab]*", "z*", "'s '*", "d/*", "[!a]?"];
const SOUP: &[&str] = &[
    "a",
    "b",
    "2",
    " ",
    " ",
    " ",
    "\\",
    "*",
    "?",
    "$",
    "=",
    "-",
    "é",
    "[",
    "]",
    "''",
    "' ;'",
    "'*'",
    r"'\'",
    r#""\"""#,
    r#""\\""#,
    r#""\$\a""#,
    r#""'?""#,
    r"\ ",
    r"\;",
    r"a\'",
    ">b",
    "2>a",
    "<b",
];
/// These mostly make a syntax error.
const GRIT: &[&str] = &["'", "\"", ">", "<", "|", "&", ";"];
const PREFIXES: &[&str] = &["not", "not", "!", "env", "env V=2", "env -u V", "env -i", "env W='x y'"];
const PROGRAMS: &[&str] = &[
    "true",
    "true",
    "false",
    "nothing",
    "sort",
    "wc -c",
    "grep -c e",
    "printenv V",
    "sh -c 'echo out; echo err >&2'",
    "sh -c 'echo err >&2; exit 3'",
    "sh -c 'kill -TERM $$'",
    "sh -c 'umask; pwd -P'",
    "echo -n x",
];

struct Generator(fastrand::Rng);

impl Generator {
    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.0.usize(..choices.len())].to_owned()
    }

    fn some(&mut self, most: usize, choices: &[&str], joint: &str) -> String {
        let picks: Vec<_> = (0..self.0.usize(..=most)).map(|_| self.pick(choices)).collect();
        picks.join(joint)
    }

    fn prefixes(&mut self) -> String {
        if self.0.u8(..3) == 0 { self.some(3, PREFIXES, " ") } else { String::new() }
    }

    fn redirections(&mut self, files: &[&str]) -> String {
        let count = self.0.usize(1..=3);
        let redirection = |_| match self.0.u8(..12) {
            0..3 => "2>&1".to_owned(),
            3 => "< b".to_owned(),
            _ => self.pick(&[">", "> ", "> ", ">>", "2>", "2>> ", "&>", ">& "]) + &self.pick(files),
        };
        (0..count).map(redirection).collect::<Vec<_>>().join(" ")
    }

    fn builtin(&mut self) -> String {
        let operands = [FILES, FOLDERS, GLOBS].concat();
        match self.0.u8(..16) {
            0 | 1 => self.pick(&["cd d", "pushd d", "pushd e", "popd", "cd none", "cd", "cd d/../d"]),
            2 => self.pick(&["export V=1", "export V", "export V=a=b", "export -i", "export V=1 W=2"]),
            3 => self.pick(&["umask 027", "umask 9", ": a", "test %{readfile:a} = x", "touch %{readfile:b}"]),
            4..7 => format!("mkdir {} {}", self.some(1, &["-p", "-p", "-p", "-x"], " "), self.some(2, FOLDERS, " ")),
            7..11 => {
                format!("rm {} {}", self.some(2, &["-f", "-r", "-rf", "-R", "--"], " "), self.some(2, &operands, " "))
            }
            _ => {
                let words = self.some(4, &["-n", "-e", "-ne", "x", r"'\t\101'", r"'a\n'", "''", "é"], " ");
                format!("echo {words} {}", self.redirections(TARGETS))
            }
        }
    }

    /// lit starts Python for each of these, so they are rare.
    fn tool(&mut self) -> String {
        let files = ["a", "b", "a2", "d/c", "-", "d", "none"];
        let flags = self.some(2, &["-u", "-w", "-b", "-U0", "-I a", "--strip-trailing-cr", "-x"], " ");
        match self.0.bool() {
            true => format!("cat {} {} > shown", self.some(1, &["-v"], ""), self.some(2, &files, " ")),
            false => format!("diff {flags} {} {} < a", self.pick(&files), self.pick(&files)),
        }
    }

    /// The members of a pipeline run at once, so each writes only files of its own.
    fn pipeline(&mut self) -> String {
        let stage = |position: usize| {
            let own = [format!("p{position}"), format!("q{position}")];
            let redirections = match self.0.u8(..3) {
                0 => self.redirections(&[&own[0], &own[1]]),
                _ => String::new(),
            };
            format!("{} {} {redirections}", self.prefixes(), self.pick(PROGRAMS))
        };
        let [first, last] = [0, 1].map(stage);
        // Once the last member has ended, lit reads the other pipes, racing their readers. `sort` outlasts them.
        match self.0.u8(..3) {
            0 => format!("{first} | {} {} | sort >> piped", self.prefixes(), self.pick(PROGRAMS)),
            _ => format!("{first} | {last} >> piped"),
        }
    }

    fn command(&mut self) -> String {
        match self.0.u8(..40) {
            0 => format!("{} {}", self.prefixes(), self.tool()),
            1..10 => format!("{} {}", self.some(1, &["", "", "not", "!", "env V=1"], ""), self.builtin()),
            10..18 => format!("printf >> words '<%%s>' {} x", self.some(7, SOUP, "")),
            18..20 => format!("printf >> words '<%%s>' {}", self.some(9, &[SOUP, GRIT, GRIT].concat(), "")),
            20..24 => format!("printf '<%%s>' {} >> words", self.some(3, GLOBS, " ")),
            24..32 => self.pipeline(),
            _ => format!("{} {} {}", self.prefixes(), self.pick(PROGRAMS), self.redirections(TARGETS)),
        }
    }

    fn test(&mut self) -> String {
        let mut text = self.command();
        for _ in 0..self.0.usize(..3) {
            text += &self.pick(&[" ;; ", " ; ", " ; ", " || ", " || ", " && "]);
            text += &self.command();
        }
        // A test that passes has its files compared, which says more than its verdict.
        text + &self.pick(&["", " || touch failed"])
    }
}

/// What one driver made of one test.
#[derive(Debug, PartialEq)]
struct Outcome {
    code: String,
    files: BTreeMap<PathBuf, String>,
}

fn files_under(folder: &Path) -> BTreeMap<PathBuf, String> {
    let describe = |entry: walkdir::DirEntry| {
        use std::os::unix::fs::PermissionsExt;
        let content = std::fs::read(entry.path()).unwrap_or_default();
        let mode = std::fs::metadata(entry.path()).unwrap().permissions().mode();
        (entry.into_path(), format!("{mode:o} {}", content.escape_ascii()))
    };
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.map(describe).collect()
}

/// Runs `tests` in fresh folders, and gives each one's outcome and log.
fn run(dir: &Dir, tests: &[String], driver: impl Fn(&[&str]) -> Answer) -> Vec<(Outcome, String)> {
    let _ = std::fs::remove_dir_all(dir.path("cases"));
    for (number, test) in tests.iter().enumerate() {
        let write = |name: &str, content: &str| {
            dir.write(&format!("cases/{number}/{name}"), content);
        };
        write("t.test", &test_file(test));
        write("a", "one  two\r\nand\n");
        write("a2", "one two\nand");
        write("b", "e");
        write("d/c", "one  two\nand\n");
    }
    let answer = driver(&["-q", "-j2", "-o", "results.json", "cases"]);
    assert!(matches!(answer.status, Some(0 | 1)), "{}", answer.text());
    let results = dir.json("results.json");
    let by_name: BTreeMap<_, _> =
        results["tests"].as_array().unwrap().iter().map(|it| (it["name"].as_str().unwrap(), it)).collect();
    let outcome = |number: usize| {
        let result = by_name[&*format!("s :: cases/{number}/t.test")];
        let [code, log] = ["code", "output"].map(|key| result[key].as_str().unwrap().to_owned());
        // After a shell error, lit leaves the pipeline's earlier programs running.
        let files = if code == "PASS" { files_under(&dir.path(&format!("cases/{number}"))) } else { BTreeMap::new() };
        (Outcome { code, files }, log)
    };
    (0..tests.len()).map(outcome).collect()
}

#[needs("lit22")]
#[test]
fn random_lines_agree_with_lit_22() {
    agree_with(22);
}

#[needs("lit23")]
#[test]
fn random_lines_agree_with_lit_23() {
    agree_with(23);
}

fn agree_with(version: u32) {
    let python = need_lit(version);
    let (cases, seed) = (setting("RLIT_CASES", 250) as usize, setting("RLIT_SEED", 1));
    let mut generator = Generator(fastrand::Rng::with_seed(seed));
    let tests: Vec<_> = (0..cases).map(|_| generator.test()).collect();
    let dir = Dir::new();
    dir.write("lit.cfg", PYTHON_CONFIG);
    let (mut counts, mut differences) = (BTreeMap::<String, usize>::new(), Vec::new());
    for tests in tests.chunks(BATCH) {
        let theirs = run(&dir, tests, |args| lit(&dir, &python, args));
        let ours = run(&dir, tests, |args| rlit_with(&dir, &python, args));
        for (test, ((expected, log), (found, _))) in tests.iter().zip(theirs.into_iter().zip(ours)) {
            // These are faults of lit's own, unlike a traceback over a file that cannot be opened.
            let crashed = ["\nTypeError", "\nAttributeError", "\nKeyError"].iter().any(|it| log.contains(it));
            *counts.entry(if crashed { "crashed".into() } else { expected.code.clone() }).or_default() += 1;
            if !crashed && found != expected {
                let mut pair = [expected, found];
                let same = pair[0].files.clone().into_iter().filter(|(name, it)| pair[1].files.get(name) == Some(it));
                let same: Vec<_> = same.map(|(name, _)| name).collect();
                pair.iter_mut().for_each(|it| it.files.retain(|name, _| !same.contains(name)));
                differences.push(format!("{test}\n  lit:  {:?}\n  rlit: {:?}", pair[0], pair[1]));
            }
        }
    }
    eprintln!("seed {seed}: lit's verdicts were {counts:?}");
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    for (code, least) in [("PASS", cases / 4), ("FAIL", cases / 10), ("UNRESOLVED", cases / 50)] {
        assert!(counts[code] >= least, "{counts:?}");
    }
}
