//! Random trees whose entries conflict in ways that they do not declare. `RLIT_CASES=1000` tries more of them.
//!
//! Each has a twin whose entries are run one after another. After every run, the verdicts, what each entry saw and the
//! files that are left must be the same in both.

use crate::support::{Answer, Dir, need, project, setting};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const PATHS: [&str; 9] = ["w/a", "w/b", "w/c", "w/d", "w/d/a", "w/d/b", "w/e", "w/e/a", "w/a/a"];

/// A loopback address that is this process's own, and two ports that are free there.
struct Network {
    host: String,
    ports: Vec<String>,
}

impl Network {
    fn new() -> Network {
        let [_, high, middle, low] = std::process::id().to_be_bytes();
        let host = format!("127.{}.{middle}.{low}", high + 1);
        let is_free = |port: &u16| std::net::TcpListener::bind((&*host, *port)).is_ok();
        let ports = (21_000..32_000).filter(is_free).take(2).map(|port| port.to_string()).collect();
        Network { host, ports }
    }

    fn addresses(&self) -> [&str; 4] {
        [&self.ports[0], &self.ports[1], "@actor", "socket"]
    }
}

/// A step for `actor.c`. Steps with the same `theme` are likely to conflict.
fn step(rng: &mut Rng, theme: u64, network: &Network) -> String {
    let theme = &mut Rng::with_seed(theme);
    let (a, b) = (theme.choice(PATHS).unwrap(), rng.choice(PATHS).unwrap());
    let address = theme.choice(network.addresses()).unwrap();
    let kind = rng.u8(theme.choice([0..14, 0..14, 0..14, 14..15, 15..17, 15..20]).unwrap());
    let mut verb = |verbs: &str| rng.choice(Vec::from_iter(verbs.split(' '))).unwrap().to_owned();
    match kind {
        0..5 => format!("{} {a} -\n", verb("read read stat list lock")),
        5..11 => format!("{} {a} -\n", verb("write create append append patch remove remove mkdir chmod")),
        11..13 => format!("{} {a} {b}\n", verb("rename rename link symlink")),
        13 => "list w -\n".to_owned(),
        14 => format!("{} - -\n", verb("share peek peek unshare")),
        15 | 16 => format!("bind {address} -\n"),
        _ => format!("{} {address} {a}\n", verb("serve serve ask ask ask stop")),
    }
}

fn nap(rng: &mut Rng) -> String {
    format!("nap {} -\n", rng.choice([0, 0, 1, 3, 8]).unwrap())
}

/// Each file below `w` and `seen`, with its mode, its number of names, and its contents or its target.
fn files(root: &Path) -> BTreeMap<String, String> {
    let all = ["w", "seen"].into_iter().flat_map(|folder| walkdir::WalkDir::new(root.join(folder)));
    let describe = |entry: walkdir::DirEntry| {
        let (path, found) = (entry.path(), entry.path().symlink_metadata().unwrap());
        let contents = found.is_file().then(|| std::fs::read_to_string(path).unwrap());
        let about = format!("{:o} {} {contents:?} {:?}", found.mode(), found.nlink(), path.read_link().ok());
        (path.strip_prefix(root).unwrap().display().to_string(), about)
    };
    all.map(|entry| describe(entry.unwrap())).collect()
}

/// Removes what the entries have left, and fills the folders anew.
fn reset(dir: &Dir, tree: &str) {
    let _ = std::fs::remove_dir_all(dir.path(&format!("{tree}/w")));
    dir.write(&format!("{tree}/w/b"), "b")
        .write(&format!("{tree}/w/d/a"), "a")
        .write(&format!("{tree}/seen/.keep"), "");
}

/// How many results of the runs had an attempt that was undone.
fn try_tree(seed: u64, actor: &Path, network: &Network) -> usize {
    let (dir, rng, host) = (Dir::new(), &mut Rng::with_seed(seed), &network.host);
    let count = rng.usize(3..7);
    let mut plans = Vec::from_iter((0..count).map(|_| nap(rng)));
    let add_conflict = |plans: &mut [String], rng: &mut Rng| {
        let theme = rng.u64(..);
        (0..rng.u8(2..5)).for_each(|_| plans[rng.usize(..count)] += &(step(rng, theme, network) + &nap(rng)));
    };
    (0..rng.u8(..3)).for_each(|_| add_conflict(&mut plans, rng));
    // The last entry ends the servers, which would outlive the twin's run.
    let stops = network.addresses().map(|address| format!("stop {address} w/c\n")).concat();
    plans.push(stops + "remove socket -\nunshare - -\n");
    let entry = |number| format!("add_test(t{number} [[{}]] t{number} {host})\n", actor.display());
    dir.write("side-by-side/CTestTestfile.cmake", (0..=count).map(entry).collect::<String>());

    let mut undone = 0;
    for run in 0..3 {
        // Entries change while their commands do not: before the third run, and in half of the trees before the second.
        let is_changed = run == 2 || (run == 1 && seed & 1 == 1);
        (0..if is_changed { rng.u8(1..4) } else { 0 }).for_each(|_| add_conflict(&mut plans, rng));
        let starts_afresh = run == 0 || rng.bool();
        for tree in ["side-by-side", "serial"] {
            if starts_afresh {
                reset(&dir, tree);
            }
            plans.iter().enumerate().for_each(|(number, plan)| _ = dir.write(&format!("{tree}/plans/t{number}"), plan));
        }
        let run_alone = |number: usize| {
            let (name, mut command) = (format!("t{number}"), dir.program(actor));
            let answer = Answer::of(command.args([&name, host]).current_dir(dir.path("serial")));
            (name, if answer.status == Some(0) { "PASS" } else { "FAIL" }.to_owned())
        };
        let expected = BTreeMap::from_iter((0..=count).map(run_alone));
        let mut command = dir.command(&["-j", "auto", "--timeout=60", "side-by-side"]);
        let answer = Answer::of(command.env("LIT_MAX_WORKERS", rng.u8(2..6).to_string()));
        let context = || format!("seed {seed}, run {run}: {plans:#?}\n{}", answer.text());
        assert_eq!(files(&dir.path("side-by-side")), files(&dir.path("serial")), "{}", context());
        assert_eq!(answer.verdicts(), expected, "{}", context());
        assert!(!answer.stderr.contains("error"), "{}", context());
        undone += answer.stdout.matches(" attempts)").count();
    }
    undone
}

#[needs("ctest", "cc")]
#[test]
fn random_trees_with_hidden_conflicts_end_as_in_a_serial_run() {
    let (dir, network) = (Dir::new(), Network::new());
    let source = project("tests/it/ctest/auto/actor.c");
    Answer::of(dir.program(need("cc")).arg(source).args(["-o", "actor"])).exits(0);
    let (first, count) = (setting("RLIT_SEED", 1), setting("RLIT_CASES", 30));
    let undone: usize = (first..first + count).map(|seed| try_tree(seed, &dir.path("actor"), &network)).sum();
    println!("{count} trees, {undone} attempts undone");
    assert!(undone > 0 || count < 30, "no new conflict was met");
}
