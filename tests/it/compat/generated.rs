//! Seeded directives, expressions and substitutions, under real lit and under rlit.
//!
//! Both must give the same verdict and log the same commands. For a long run:
//! `RLIT_CASES=12000 RLIT_SEED=7 cargo test --test it compat::generated`.

use super::{PYTHON_CONFIG, column, lit, rlit, setting};
use crate::support::{Dir, need_lit};
use std::collections::BTreeSet;

/// Each folder has its own features and substitutions.
const CASES_PER_FOLDER: u64 = 25;

const FEATURES: &[&str] = &["a", "b", "ab", "x86_64", "c++17", "v1.2", "target=arm-linux", "A"];

const ODD_ATOMS: &[&str] = &[
    "true",
    "false",
    "{{a|b}}",
    "{{.*}}",
    "{{[0-9]+}}",
    "x{{[0-9_]+}}",
    "target={{.*}}-linux",
    "{{a}}{{b?}}",
    "v1{{.}}2",
    "v1.{{\\d}}",
    "{{(?i:X86)}}_64",
    "{{t.*}}",
    "{{(?!a).}}",
    "x86",
    "arm",
    "-",
];

const BAD_EXPRESSIONS: &[&str] = &[
    "a b",
    "a &&",
    "(a",
    "a)",
    "a & b",
    "a | b",
    "!",
    "()",
    "{{(}}",
    "{{a",
    "{{}}",
    "a/b",
    "*",
    "a || *",
    "{{a{1,2}}}",
];

const DEFINED: &[&str] = &["%{x}", "%{y}", "%{xy}", "%{a-b:c}", "%{_1}"];

/// Keys of config substitutions, as Python expressions.
const PATTERNS: &[&str] = &[
    "'%greet'",
    "'%greeting'",
    "'%tool'",
    "'%{x}'",
    "'%{cfg}'",
    "'cat'",
    "'c.t'",
    "'%s'",
    "'^:'",
    "'dog$'",
    r"r'\bcat\b'",
    r"r'(?<![-./])\bdog\b(?![-.])'",
    r"r'%(greet|tool)s?'",
    r"r'(?i)CAT'",
    r"r'\$HOME'",
    r"r'(o)\1'",
    r"r'%\{y\}'",
];

const CAPTURING: &[&str] = &[
    r"(r'%wrap\((\w+)\)', SubstituteCaptures(r'[\1]'))",
    r"(r'(?P<pet>cat|dog)s', SubstituteCaptures(r'\g<pet>+\g<1>'))",
    r"(r'%wrap\((\w+)\)', r'\1')",
];

const WORDS: &[&str] = &[
    "cat",
    "dog",
    "cats",
    "x.dog",
    "cat-dog",
    "cut",
    "food",
    "$HOME",
    "%greet",
    "%greeting",
    "%tools",
    "%wrap(cat)",
    "%{cfg}",
    "%unknown",
    "%",
    "%%",
    "%%s",
    "%%%s",
    "100%",
    "'q %s'",
    "a\\b",
    "é",
];

const BUILT_IN: &[&str] = &[
    "%s",
    "%S",
    "%p",
    "%t",
    "%t.o",
    "%T",
    "%/s",
    "%/t",
    "%:s",
    "%:t",
    "%/et",
    "%stuff",
    "%basename_t",
    "%{pathsep}",
    "%{fs-sep}",
    "%{fs-src-root}",
    "%{fs-tmp-root}",
    "%{s:basename}",
    "%{s:stem}",
    "%{t:stem}",
    "%{s:real}",
    "%{/S:real}",
    "%{/t:regex_replacement}",
    "%(line)",
    "%(line+2)",
    "%(line - 1)",
    "%%(line)",
];

struct Generator(fastrand::Rng);

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.usize(..choices.len())]
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.0.u8(..100) < percent
    }

    fn several(&mut self, most: usize, mut one: impl FnMut(&mut Self) -> String) -> Vec<String> {
        (0..self.0.usize(1..=most)).map(|_| one(self)).collect()
    }

    fn expression(&mut self, depth: u32) -> String {
        let gap = self.pick(&[" ", " ", "", "\t"]);
        match self.0.u8(..if depth == 0 { 50 } else { 100 }) {
            0 if self.chance(50) => self.pick(BAD_EXPRESSIONS).into(),
            0..35 => self.pick(FEATURES).into(),
            35..50 => self.pick(ODD_ATOMS).into(),
            50..62 => format!("!{gap}{}", self.expression(depth - 1)),
            62..72 => format!("({gap}{})", self.expression(depth - 1)),
            _ => {
                let (left, right) = (self.expression(depth - 1), self.expression(depth - 1));
                format!("{left}{gap}{}{gap}{right}", self.pick(&["&&", "||"]))
            }
        }
    }

    fn text(&mut self, depth: u32) -> String {
        let words = self.several(3, |this| match this.0.u8(..100) {
            0..35 => this.pick(WORDS).into(),
            35..55 => this.pick(BUILT_IN).into(),
            55..80 => this.pick(DEFINED).into(),
            _ if depth == 0 => this.pick(WORDS).into(),
            _ => this.conditional(depth - 1),
        });
        words.join(self.pick(&[" ", " ", " ", "  ", ""]))
    }

    fn conditional(&mut self, depth: u32) -> String {
        let (condition, gap) = (self.expression(1), self.pick(&[" ", "", "  "]));
        let close = if self.chance(2) { "" } else { "%}" };
        let mut text = format!("%if {condition} %{{{gap}{}{gap}{close}", self.text(depth));
        if self.chance(50) {
            let open = if self.chance(2) { "" } else { "%{" };
            text += &format!("{gap}%else{gap}{open}{}%}}", self.text(depth));
        }
        text
    }

    /// One directive, sometimes continued on a second line.
    fn continued(&mut self, keyword: &str, first: String, second: String) -> String {
        let leader = self.pick(&["// ", "; ", "# ", "", "prose ", "DRY"]);
        let gap = self.pick(&[" ", " ", "", "\t "]);
        let line = format!("{leader}{keyword}:{gap}{first}");
        let slash = self.pick(&[" \\", "\\", " \\  "]);
        match self.0.u8(..100) {
            0 => format!("{line}{slash}"),
            1..4 => format!("{line}{slash}\nplain text\n{keyword}: {second}"),
            4..20 => format!("{line}{slash}\n{leader}{keyword}:{gap}{second}"),
            _ => line,
        }
    }

    fn run_line(&mut self) -> String {
        let command = match self.0.u8(..100) {
            0..8 => "false",
            8..12 => "%if a %{ false %} %else %{ : %}",
            12..14 => return "RUN: %if b %{ : %}".into(),
            _ => ":",
        };
        let (first, second) = (format!("{command} {}", self.text(2)), self.text(1));
        self.continued("RUN", first, second)
    }

    fn definition(&mut self, defined: &mut Vec<&'static str>) -> String {
        let mut name = self.pick(DEFINED);
        let keyword = match defined.contains(&name) != self.chance(4) {
            true => "REDEFINE",
            false => "DEFINE",
        };
        defined.push(name);
        if self.chance(3) {
            name = self.pick(&["%x", "%{1}", "%{a b}", "%{}", "%{cfg}", ""]);
        }
        let equals = self.pick(&[" = ", " = ", "=", " == "]);
        let value = if self.chance(8) { String::new() } else { self.text(1) };
        let second = self.text(0);
        self.continued(keyword, format!("{name}{equals}{value}"), second)
    }

    fn gate(&mut self) -> String {
        let keyword = self.pick(&["REQUIRES", "UNSUPPORTED", "XFAIL", "XFAIL"]);
        let mut items = self.several(2, |this| this.expression(3));
        match self.0.u8(..100) {
            0..5 => items.push(String::new()),
            5..10 if keyword == "XFAIL" => items.push("*".into()),
            _ => {}
        }
        let first = items.join(self.pick(&[",", ", ", " , "]));
        let second = format!("{} {}", self.pick(&["&&", "||", ","]), self.expression(1));
        self.continued(keyword, first, second)
    }

    fn test(&mut self) -> String {
        let mut defined = Vec::new();
        let mut lines = self.several(6, |this| match this.0.u8(..100) {
            0..30 => this.run_line(),
            30..65 => this.definition(&mut defined),
            65..88 => this.gate(),
            88..90 => this.pick(&["END.", "THE END. ", "END. not yet"]).into(),
            90..93 => format!("ALLOW_RETRIES: {}", this.pick(&["0", "1", " 2 ", "x", ""])),
            _ => this.pick(&["", "RUN:", "run: false", "XFAIL-TRACKER: a", "XFAIL:"]).into(),
        });
        lines.push(self.run_line());
        lines.join(self.pick(&["\n", "\n", "\r\n"])) + self.pick(&["\n", ""])
    }

    fn local_config(&mut self) -> String {
        let features: Vec<_> = FEATURES.iter().filter(|_| self.chance(60)).collect();
        let mut lines = self.several(6, |this| {
            let entry = match this.chance(15) {
                true => this.pick(CAPTURING).into(),
                false => {
                    let depth = u32::from(this.chance(20));
                    format!("({}, {:?})", this.pick(PATTERNS), this.text(depth))
                }
            };
            format!("config.substitutions.append({entry})")
        });
        lines.push("from lit.TestingConfig import SubstituteCaptures".into());
        lines.rotate_right(1);
        lines.push(format!("config.available_features.update({features:?})"));
        if self.chance(30) {
            let limit = self.0.u8(..5);
            lines.push(format!("config.recursiveExpansionLimit = {limit}"));
        }
        if self.chance(4) {
            lines.push("config.limit_to_features = {'a'}".into());
        }
        lines.join("\n") + "\n"
    }
}

/// The part of a log that shows each line as it was expanded and as it was run.
fn commands(log: &str) -> Vec<&str> {
    let shown = |line: &&str| {
        ["# RUN: at line", "# executed command:"].iter().any(|start| line.starts_with(start)) || line.starts_with(": ")
    };
    log.lines().filter(shown).collect()
}

/// The last lines of tracebacks, which are no verdict to agree with.
const CRASHES_OF_LIT_18: [&str; 2] = ["re.error: bad escape", "TypeError: unhashable type: 'GlobItem'"];

/// `logs` is whether this lit's logs have the form of rlit's.
fn agree_with(major: u32, default_cases: u64, logs: bool) {
    let python = need_lit(major);
    let (cases, seed) = (setting("RLIT_CASES", default_cases), setting("RLIT_SEED", 1));
    let mut generator = Generator(fastrand::Rng::with_seed(seed));
    let dir = Dir::new();
    dir.write("lit.cfg.py", PYTHON_CONFIG);
    for case in 0..cases {
        let folder = case / CASES_PER_FOLDER;
        if case % CASES_PER_FOLDER == 0 {
            dir.write(&format!("{folder}/lit.local.cfg"), generator.local_config());
        }
        dir.write(&format!("{folder}/t{case}.x.test"), generator.test());
    }
    lit(&dir, &python, &[".", "-o", "lit.json"]).exits(1);
    rlit(&dir, &python, &[".", "-o", "rlit.json"]).exits(1);

    let [codes, our_codes] = ["lit.json", "rlit.json"].map(|file| column(&dir, file, "code"));
    let [log, our_log] = ["lit.json", "rlit.json"].map(|file| column(&dir, file, "output"));
    assert_eq!((codes.len(), our_codes.len()), (cases as usize, cases as usize));
    let differs = |name: &&String| {
        let ran = logs && codes[*name] != "UNRESOLVED";
        let crashed = major == 18 && CRASHES_OF_LIT_18.iter().any(|crash| log[*name].contains(crash));
        !crashed && (codes[*name] != our_codes[*name] || ran && commands(&log[*name]) != commands(&our_log[*name]))
    };
    let mut differing: Vec<_> = codes.keys().filter(differs).collect();
    differing.sort_by_key(|name| dir.read(name).len());
    let shown = differing.iter().take(5).map(|name| {
        let (folder, _) = name.split_once('/').unwrap();
        let config = dir.read(&format!("{folder}/lit.local.cfg"));
        format!(
            "===== {name}\n{}\n--- config\n{config}--- lit: {}\n{}\n--- rlit: {}\n{}\n",
            dir.read(name),
            codes[*name],
            log[*name],
            our_codes[*name],
            our_log[*name]
        )
    });
    if !differing.is_empty() {
        let (count, shown) = (differing.len(), shown.collect::<String>());
        let kept = std::mem::ManuallyDrop::new(dir);
        panic!(
            "{count} of {cases} cases differ from lit {major} with seed {seed}; all are kept in {}. The shortest:\n{shown}",
            kept.root().display()
        );
    }
    let seen: BTreeSet<&str> = codes.values().map(String::as_str).collect();
    let every = ["FAIL", "PASS", "UNRESOLVED", "UNSUPPORTED", "XFAIL", "XPASS"];
    assert_eq!(seen, every.into(), "the cases must reach every verdict");
}

#[needs("lit22")]
#[test]
fn directives_and_substitutions_agree_with_lit_22() {
    agree_with(22, 300, true);
}

#[needs("lit23")]
#[test]
fn directives_and_substitutions_agree_with_lit_23() {
    agree_with(23, 600, true);
}

#[needs("lit18")]
#[test]
fn directives_and_substitutions_agree_with_lit_18() {
    agree_with(18, 300, false);
}

#[needs("lit18")]
#[test]
fn where_lit_18_crashes_rlit_gives_a_verdict() {
    let python = need_lit(18);
    let dir = Dir::new();
    dir.write("lit.cfg.py", PYTHON_CONFIG).write("glob.test", "RUN: no-such-*");
    dir.write("escape/lit.local.cfg", r"config.substitutions.append(('%digit', r'\d'))");
    dir.write("escape/unused.test", "RUN: true").write("escape/used.test", "RUN: true %digit");
    let theirs = lit(&dir, &python, &["-v", "."]);
    assert!(CRASHES_OF_LIT_18.iter().all(|crash| theirs.stdout.contains(crash)), "{}", theirs.stdout);
    let ours = rlit(&dir, &python, &["-v", "."]);
    ours.gives("glob.test", "FAIL").gives("escape/unused.test", "PASS");
    ours.gives("escape/used.test", "UNRESOLVED").says("'%digit'");
}
