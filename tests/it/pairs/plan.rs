//! What a seed stands for: a machine, some shortcuts, and the suites to run.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// RUN lines under a Python config.
    Python,
    /// RUN lines under a TOML config. lit gets the same files under a Python config.
    Toml,
    Tree,
    /// One GoogleTest program under `[googletest]`.
    Program,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortcut {
    Jobs,
    ByCase,
    /// The run that is judged follows one that filled the cache, and an edit.
    Cache,
    /// Two shards and their merge.
    Shard,
    RerunFailed,
    Device,
    /// The run that is judged is the second.
    History,
}

pub const SHORTCUTS: [Shortcut; 7] = {
    use Shortcut::*;
    [Jobs, ByCase, Cache, Shard, RerunFailed, Device, History]
};

/// What comes before a run with `--rerun-failed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Earlier {
    SameRun,
    /// A run that has `--by-case` if this one has not, and the reverse.
    OtherDivision,
    /// A run whose records are then overwritten.
    DamagedRun,
    Nothing,
}

/// What a test can leave for a later one to find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trace {
    File,
    Server,
    /// A variable of its process.
    Variable,
}

/// A step's outcome, as the exit status that stands for it.
pub const PASSES: u8 = 0;
pub const FAILS: u8 = 1;
pub const SKIPS: u8 = 77;

pub const CARD_GIB: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    End(u8),
    Crash,
    /// Passes, and makes its process fail at exit.
    Leak,
    /// The number tells the traces of one suite apart.
    Leave(Trace, u8),
    /// Fails unless the trace is there.
    Need(Trace, u8),
    /// Fails if the trace is there.
    Mind(Trace, u8),
    /// Fails with these words at its first execution in a run, and at no later one.
    FailOnce(&'static str),
    TwoCards {
        with: u8,
        without: u8,
    },
    /// Holds memory on its first card for a moment. With no room, it prints the runtime's message.
    Hold {
        gib: u8,
        with_room: u8,
        without: u8,
    },
    /// Passes, but leaves a child that prints a forbidden line after so many milliseconds.
    WriteLate(u16),
}

pub const OUT_OF_MEMORY: &str = "hipErrorOutOfMemory: out of memory";

/// How the steps of an entry are started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// One step, by the C program.
    Plain,
    /// One case of the GoogleTest program, as `gtest_discover_tests` adds it.
    OneCase,
    Cases,
}

/// How a tree declares that one entry follows another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Depends,
    Fixture,
}

/// A file of RUN lines, an entry of a tree, or a test suite within a GoogleTest program.
#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub shape: Shape,
    pub steps: Vec<Step>,
    /// It has `XFAIL:` or `WILL_FAIL`.
    pub must_fail: bool,
    /// The position of the earlier entry that it is declared to follow.
    pub follows: Option<(Link, usize)>,
}

#[derive(Debug)]
pub struct Suite {
    pub name: String,
    pub entries: Vec<Entry>,
    /// The entry and the step that pass until the cache has been filled, and are then edited to be what they are here.
    pub edited: Option<(usize, usize)>,
}

impl Suite {
    /// The position of the entry that leaves the trace which `step` looks for, and the kind of that trace.
    pub fn cause_of(&self, step: Step) -> Option<(usize, Trace)> {
        let (Step::Need(trace, number) | Step::Mind(trace, number)) = step else { return None };
        Some((self.entries.iter().position(|entry| entry.steps.contains(&Step::Leave(trace, number)))?, trace))
    }
}

/// The suites that one command line runs.
#[derive(Debug)]
pub struct Trial {
    pub seed: u64,
    pub format: Format,
    /// The config has `[backends.hip]`.
    pub has_backend: bool,
    /// The tree belongs to the installed ctest, not to the recent one, which starts sooner.
    pub has_installed_ctest: bool,
    pub cards: usize,
    pub shortcuts: Vec<Shortcut>,
    /// The number for `-j`.
    pub jobs: u8,
    /// The cards for `--device`.
    pub devices: &'static [usize],
    pub earlier: Earlier,
    pub suites: Vec<Suite>,
}

/// Python takes long to start, so this many suites of RUN lines share a command line.
const SUITES_FOR_ONE_LIT: usize = 10;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Seeds take these in turn: no shortcut, each one alone, and each pair.
fn combinations() -> Vec<Vec<Shortcut>> {
    let mut all = vec![Vec::new(); 7];
    for (position, &first) in SHORTCUTS.iter().enumerate() {
        all.push(vec![first]);
        all.extend(SHORTCUTS[position + 1..].iter().map(|&second| vec![first, second]));
    }
    all
}

/// The trials from the seed `first` on, until they have this many suites.
pub fn trials(first: u64, suites: u64) -> impl Iterator<Item = Trial> {
    let mut planned = 0;
    (first..).map(Trial::new).take_while(move |trial| {
        let is_wanted = planned < suites;
        planned += trial.suites.len() as u64;
        is_wanted
    })
}

impl Trial {
    fn new(seed: u64) -> Trial {
        let rng = &mut Rng::with_seed(seed);
        let combinations = combinations();
        let mut shortcuts = combinations[seed as usize % combinations.len()].clone();
        let third = pick(rng, &SHORTCUTS);
        if shortcuts.len() == 2 && !shortcuts.contains(&third) && rng.u8(..6) == 0 {
            shortcuts.push(third);
        }
        let format = match rng.u8(..16) {
            _ if shortcuts.contains(&Shortcut::ByCase) => Format::Tree,
            0 => Format::Python,
            1 => Format::Toml,
            2..9 => Format::Tree,
            _ => Format::Program,
        };
        let cards = pick(rng, if shortcuts.contains(&Shortcut::Device) { &[1, 4, 4] } else { &[0, 1, 4] });
        let earlier = [Earlier::SameRun, Earlier::DamagedRun, Earlier::Nothing, Earlier::OtherDivision];
        let mut trial = Trial {
            seed,
            format,
            has_backend: matches!(format, Format::Toml | Format::Program) && rng.bool(),
            has_installed_ctest: rng.u8(..5) == 0,
            cards,
            shortcuts,
            jobs: pick(rng, &[2, 4, 8]),
            devices: if cards == 4 { pick(rng, &[&[2][..], &[1, 3]]) } else { &[0] },
            earlier: pick(rng, &earlier[..if format == Format::Tree { 4 } else { 3 }]),
            suites: Vec::new(),
        };
        let count = if trial.has_run_lines() { SUITES_FOR_ONE_LIT } else { 1 };
        trial.suites = (0..count).map(|number| trial.suite(rng, number)).collect();
        trial
    }

    pub fn has(&self, shortcut: Shortcut) -> bool {
        self.shortcuts.contains(&shortcut)
    }

    pub fn has_run_lines(&self) -> bool {
        matches!(self.format, Format::Python | Format::Toml)
    }

    /// Steps that belong together, in their order. `number` is for the trace that they may leave.
    fn feature(&self, rng: &mut Rng, number: u8) -> Vec<Step> {
        let most = CARD_GIB * 5 / 8;
        let hog = |with_room, without| Step::Hold { gib: most, with_room, without };
        let keeps_order = ![Shortcut::Jobs, Shortcut::Shard, Shortcut::RerunFailed].iter().any(|&it| self.has(it));
        match if number == 0 && keeps_order { rng.u8(..42) } else { rng.u8(..100) } {
            0..12 if self.has(Shortcut::ByCase) => vec![Step::FailOnce("wrong value")],
            12..80 if number == 0 && self.has(Shortcut::RerunFailed) => {
                vec![pick(rng, &[Step::End(FAILS), Step::Crash, Step::Leak])]
            }
            0..42 => {
                let traces = [Trace::File, Trace::Server, Trace::Variable];
                let trace = pick(rng, &traces[..if self.has_run_lines() { 2 } else { 3 }]);
                let seeker = if rng.bool() { Step::Need(trace, number) } else { Step::Mind(trace, number) };
                let mut pair = vec![Step::Leave(trace, number), seeker];
                pair.rotate_left(usize::from(rng.u8(..6) == 0));
                pair
            }
            42..54 => vec![Step::FailOnce(pick(rng, &["wrong value", "wrong value", OUT_OF_MEMORY]))],
            54..63 => vec![Step::TwoCards { with: FAILS, without: pick(rng, &[SKIPS, PASSES]) }],
            63..66 => vec![Step::TwoCards { with: PASSES, without: pick(rng, &[SKIPS, FAILS]) }],
            66..76 => {
                let shy = pick(rng, &[hog(PASSES, FAILS), hog(FAILS, PASSES), hog(FAILS, SKIPS), hog(PASSES, SKIPS)]);
                vec![hog(PASSES, FAILS), shy]
            }
            76..78 => vec![Step::Hold { gib: 2 * CARD_GIB, with_room: PASSES, without: FAILS }],
            78..85 => vec![Step::End(SKIPS)],
            85..91 => vec![pick(rng, &[Step::End(FAILS), Step::Crash, Step::Leak, Step::Leak])],
            91..94 if self.format != Format::Program => vec![Step::WriteLate(50)],
            // Long enough for a driver to give up waiting.
            94..96 if self.has_run_lines() => vec![Step::WriteLate(3000)],
            _ => vec![Step::End(PASSES)],
        }
    }

    fn suite(&self, rng: &mut Rng, number: usize) -> Suite {
        // A program needs many cases before a second process looks worth its start.
        let has_many = self.format == Format::Program && !self.has(Shortcut::Cache);
        let mut steps = vec![Step::End(PASSES); rng.usize(if has_many { 10..=60 } else { 1..=2 })];
        for number in 0..rng.u8(1..=4) {
            let mut from = 0;
            for step in self.feature(rng, number) {
                let place = rng.usize(from..=steps.len());
                steps.insert(place, step);
                from = place + 1;
            }
        }
        let mut suite = Suite { name: format!("s{number}"), entries: self.entries(rng, steps), edited: None };
        if self.format == Format::Tree {
            for position in 0..suite.entries.len() {
                let cause = suite.entries[position].steps.iter().find_map(|&step| suite.cause_of(step));
                let cause = cause.filter(|&(cause, _)| cause < position && rng.u8(..3) == 0);
                let link = pick(rng, &[Link::Depends, Link::Fixture]);
                suite.entries[position].follows = cause.map(|(cause, _)| (link, cause));
            }
        }
        // `--rerun-failed` does not ask for a test that passed before an edit.
        if self.has(Shortcut::Cache) && !self.has(Shortcut::RerunFailed) && rng.u8(..3) > 0 {
            let entry = rng.usize(..suite.entries.len());
            let steps = &mut suite.entries[entry].steps;
            let step = rng.usize(..steps.len());
            if steps[step] == Step::End(PASSES) {
                steps[step] = Step::End(FAILS);
            }
            suite.edited = Some((entry, step));
        }
        suite
    }

    fn entries(&self, rng: &mut Rng, steps: Vec<Step>) -> Vec<Entry> {
        use Shape::*;
        let shapes: &[Shape] = match self.format {
            Format::Python | Format::Toml => &[Plain],
            Format::Program => &[Cases],
            Format::Tree if self.has(Shortcut::RerunFailed) && self.earlier == Earlier::OtherDivision => &[Cases],
            Format::Tree if self.has(Shortcut::ByCase) => {
                pick(rng, &[&[OneCase][..], &[Cases], &[Plain, OneCase, Cases]])
            }
            Format::Tree => pick(rng, &[&[Plain][..], &[Plain, OneCase, Cases]]),
        };
        // Where tests are listed, their order is not that of their names.
        let mut numbers = Vec::from_iter(0..steps.len());
        if !self.has_run_lines() {
            rng.shuffle(&mut numbers);
        }
        let mut entries: Vec<Entry> = Vec::new();
        for (step, number) in steps.into_iter().zip(numbers) {
            let is_late = matches!(step, Step::WriteLate(_));
            // No case follows a crash in its entry, since ctest would never reach it.
            let is_open = |last: &&mut Entry| last.shape == Cases && !last.steps.contains(&Step::Crash);
            match entries.last_mut().filter(is_open) {
                Some(last) if !is_late && rng.u8(..4) > 0 => last.steps.push(step),
                _ => entries.push(Entry {
                    name: format!("e{number}"),
                    shape: if is_late { Plain } else { pick(rng, shapes) },
                    steps: vec![step],
                    must_fail: self.format != Format::Program && step != Step::End(PASSES) && rng.u8(..12) == 0,
                    follows: None,
                }),
            }
        }
        entries
    }
}
