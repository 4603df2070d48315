//! Plants one real failure in a generated suite, varies everything around it, and requires a red run.
//!
//! `RLIT_PLANTED_CASES` and `RLIT_PLANTED_SEED` make it longer or start it elsewhere. `RLIT_PLANTED_BINARY` names
//! another build to try, such as an optimised one.

use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, RLIT, setting};
use fastrand::Rng;

/// Text that looks like a symptom or a skip.
const DECOYS: [&str; 6] = [
    "out of memory",
    "hipErrorOutOfMemory",
    "no ROCm-capable device",
    "Memory access fault by GPU",
    "NOT HERE",
    "plain",
];

/// Ways to fail. `plant.sh STATUS TEXT` records that it ran, prints the text and exits, or dies if the status is `crash`.
/// After its first run it does as `again` says, if that file exists.
const PLANTS: [&str; 12] = [
    "%{run} PLANT 1 wrong",
    "%{run} PLANT 1 wrong 'DECOY'",
    "not %{run} PLANT 0 fine",
    "%{run} not PLANT 0 fine",
    "not --crash %{run} PLANT 1 wrong",
    "%{run} PLANT 0 wrong | FileCheck %s",
    "%{run} PLANT 0 wrong | FileCheck %s --implicit-check-not='DECOY'",
    "%{run} PLANT 1 wrong | cat - %S/decoy",
    "%{run} PLANT 0 wrong > %t.out && diff %t.out %S/decoy",
    "sh -c '%{run} PLANT 1 wrong'",
    "%{run} PLANT crash 'NOT HERE'",
    "env A=1 | PLANT 1 wrong",
];

/// Lines that succeed, whatever they print.
const HARMLESS: [&str; 5] = [
    "true",
    "echo 'DECOY_'",
    "not %{run} sh -c 'echo out of memory; exit 1'",
    "%{run} true",
    "%{run} sh -c 'echo GPU hang'",
];

const PLANT: &str = r#"ulimit -c 0; folder=$(dirname "$0")
if test -e "$folder/ran" && test -e "$folder/again"; then exit 0; fi
touch "$folder/ran"; echo "$2"
if test "$1" = crash; then kill -SEGV $$; fi
exit "$1"
"#;

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Writes the suite, and returns whether it runs on cards and whether the failure happens only once.
fn generate(rng: &mut Rng, dir: &Dir) -> (bool, bool) {
    let on_cards = rng.bool();
    let shell = pick(rng, &["internal", "external"]);
    let wrapper = pick(rng, &["", "", "run = \"timeout 100\"", "run = \"env B=1\""]);
    let backend = if on_cards { "hip" } else { "host" };
    let config = format!("name = \"s\"\nsuffixes = [\".test\"]\nshell = \"{shell}\"\nskip-patterns = [\"NOT HERE\"]\n");
    dir.write("lit.cfg.toml", format!("{config}gpu-process-cost = \"0\"\n[backends.{backend}]\n{wrapper}\n"));
    let decoy = pick(rng, &DECOYS);
    dir.write("plant.sh", PLANT).write("decoy", format!("{decoy}\n"));
    let plant = rng.usize(..PLANTS.len());
    let only_once = plant < 2 && rng.bool();
    if only_once {
        dir.write("again", "");
    }
    let harmless = |rng: &mut Rng| {
        let lines = (0..rng.usize(..3)).map(|_| format!("RUN: {}\n", pick(rng, &HARMLESS)));
        lines.collect::<String>().replace("DECOY_", pick(rng, &DECOYS[..4]))
    };
    let failing = PLANTS[plant].replace("PLANT", "sh %S/plant.sh").replace("DECOY", decoy);
    let name = format!("{}_{}.test", rng.alphabetic(), decoy.replace(' ', pick(rng, &["_", " "])));
    dir.write(&name, format!("{}RUN: {failing}\n{}CHECK: {decoy}\n", harmless(rng), harmless(rng)));
    for number in 0..rng.usize(..4) {
        let own = match rng.u8(..6) {
            0 if on_cards => format!("%{{run}} touch {}", dir.path("../fake-hip/dead-0").display()),
            1..4 if on_cards => "%{run} hold 2G 0.01".to_owned(),
            _ => "%{run} true".to_owned(),
        };
        dir.write(&format!("{}{number}.test", rng.alphabetic()), format!("{}RUN: {own}\n", harmless(rng)));
    }
    (on_cards, only_once)
}

fn try_case(seed: u64) {
    let (rng, dir) = (&mut Rng::with_seed(seed), Dir::new());
    let (on_cards, only_once) = generate(rng, &dir);
    let hip = on_cards.then(|| FakeHip::new(&dir, &vec!["gfx90a:8G"; rng.usize(1..=2)]));
    let _outsider = hip.as_ref().filter(|_| rng.u8(..3) == 0).map(|hip| hip.outsider(0, "5G"));
    let binary = std::env::var("RLIT_PLANTED_BINARY").unwrap_or(RLIT.to_owned());
    let mut transcript = String::new();
    let mut rlit = |args: &str| {
        let mut command = hip.as_ref().map_or_else(|| dir.program(&binary), |hip| hip.program(&binary));
        let answer = Answer::of(command.args(args.split_whitespace()));
        transcript += &format!("$ rlit {args}\n{}exit {:?}\n", answer.text(), answer.status);
        assert!(matches!(answer.status, Some(0..=2)), "seed {seed}\n{transcript}");
        answer.status == Some(0)
    };
    let repeat = pick(rng, &["", "", "--stress=2", if only_once { "" } else { "--retries=1" }]);
    let common = format!("-v --device-wait=0 -j{} {repeat}", rng.u8(1..4));

    let is_green = match rng.u8(..5) {
        0 => {
            let arch = if on_cards { "--arch=gfx90a" } else { "" };
            rlit(&format!("--mode=build-only {arch} --archive=a.tgz ."))
                && rlit(&format!("{common} --mode=run-only --archive=a.tgz ."))
        }
        1 => {
            let form = pick(rng, &["--shard=N/2", "--num-shards=2 --run-shard=N"]);
            for shard in ["1", "2"] {
                rlit(&format!("{common} {} -o {shard}.json .", form.replace('N', shard)));
            }
            rlit(&format!("--merge {}", pick(rng, &["1.json 2.json", "2.json 1.json", "1.json", "2.json 2.json"])))
        }
        _ => rlit(&format!("{common} .")),
    };
    // Nothing here gives the planted test a reason not to run but the death of its card, which fails the run too,
    // or a card that is already dead when a later job starts.
    let never_had_a_card = hip.is_some_and(|hip| hip.file("dead-0").exists()) && !dir.path("ran").exists();
    assert!(!is_green || (never_had_a_card && transcript.contains("hip:none")), "seed {seed}\n{transcript}");
}

#[test]
fn a_planted_failure_is_never_green() {
    let first = setting("RLIT_PLANTED_SEED", 0);
    (first..first + setting("RLIT_PLANTED_CASES", 150)).for_each(try_case);
}
