//! Generated suites get the verdicts and the red or green that plain pytest gives them.

use super::with_pytest;
use crate::support::{Dir, need, setting};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::fmt::Write;

const SCOPES: [&str; 5] = ["function", "class", "module", "package", "session"];
const BODIES: [&str; 12] = [
    "pass",
    "print('é \\x1b[0m <&>')",
    "assert 1 == 2",
    "raise SystemExit(0)",
    "pytest.skip('not now')",
    "pytest.xfail('known')",
    "pytest.importorskip('no_such_module')",
    "warnings.warn('old', DeprecationWarning)",
    "assert sys.stdin.read() == ''",
    "os.chdir('/')",
    "assert 'rlit' not in ''.join(sys.argv + sys.path) + os.environ.get('PYTHONPATH', '')",
    "os.system('echo from a child')",
];
const MARKS: [&str; 10] = [
    "skip",
    "skipif(False, reason='no')",
    "skipif('sys.version_info > (3,)')",
    "xfail",
    "xfail(strict=True)",
    "xfail(run=False)",
    "xfail(raises=KeyError)",
    "slow",
    "filterwarnings('error')",
    "timeout(600)",
];
const PARAMETERS: [&str; 4] =
    ["[1, 2, 2]", "['a b', 'é/::[x]', '']", "[]", "[0, pytest.param(1, marks=pytest.mark.xfail)]"];
const ARGUMENTS: [&[&str]; 8] = [
    &[],
    &["-k", "not test_1"],
    &["-m", "not slow"],
    &["--runxfail"],
    &["-W", "error::DeprecationWarning"],
    &["-o", "xfail_strict=true"],
    &["--import-mode=importlib", "--capture=sys"],
    &["--ignore=one/test_m0.py", "-p", "no:cacheprovider"],
];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// With workers, an error in the tear-down of a package or the session is reported once for each, and not on a case.
fn conftest(random: &mut Rng, is_parallel: bool) -> String {
    let mut text = "import pytest\n".to_owned();
    for (number, scope) in SCOPES.iter().cycle().take(10).enumerate() {
        let set_up = pick(random, &["pass", "pass", "pass", "raise OSError('set-up')", "pytest.skip('no fixture')"]);
        let may_fail = !is_parallel || !["package", "session"].contains(scope);
        let tear_down = if may_fail && random.u8(..4) == 0 { "raise OSError('tear-down')" } else { "pass" };
        let params = if tear_down == "pass" && random.u8(..4) == 0 { ", params=[0, 1]" } else { "" };
        let _ = writeln!(
            text,
            "@pytest.fixture(scope='{scope}'{params})\ndef f{number}():\n    {set_up}\n    yield\n    {tear_down}"
        );
    }
    text
}

fn function(random: &mut Rng, number: usize, indent: &str) -> String {
    let mut text = String::new();
    let mut arguments = Vec::from_iter((!indent.is_empty()).then(|| "self".to_owned()));
    for _ in 0..random.usize(..5).saturating_sub(2) {
        let _ = writeln!(text, "{indent}@pytest.mark.{}", pick(random, &MARKS));
    }
    if random.u8(..3) == 0 {
        let _ = writeln!(text, "{indent}@pytest.mark.parametrize('x', {})", pick(random, &PARAMETERS));
        arguments.push("x".into());
    }
    arguments.extend((0..10).filter(|_| random.u8(..12) == 0).map(|number| format!("f{number}")));
    arguments
        .extend((random.u8(..3) == 0).then(|| pick(random, &["tmp_path", "capfd", "missing", "worker_id"]).to_owned()));
    let body = if random.bool() { "pass" } else { pick(random, &BODIES) };
    text + &format!("{indent}def test_{number}({}):\n{indent}    {body}\n", arguments.join(", "))
}

fn module(random: &mut Rng) -> String {
    let mut text =
        format!("'''\n>>> 1 + 1\n{}\n'''\nimport os, pytest, sys, unittest, warnings\n", pick(random, &[2, 2, 3]));
    text += match random.u8(..12) {
        0 => "pytest.skip('whole file', allow_module_level=True)\n",
        1 => "import no_such_module\n",
        2 => "pytestmark = pytest.mark.slow\n",
        3 => "def teardown_module():\n    raise OSError('module')\n",
        _ => "",
    };
    text.extend((0..random.usize(1..12)).map(|number| function(random, number, "")));
    text += "class TestGroup:\n";
    text.extend((0..random.usize(1..4)).map(|number| function(random, number, "    ")));
    let set_up = pick(random, &["pass", "pass", "raise OSError('class')", "raise unittest.SkipTest('class')"]);
    let _ =
        writeln!(text, "class Old(unittest.TestCase):\n    @classmethod\n    def setUpClass(cls):\n        {set_up}");
    for number in 0..random.usize(1..4) {
        let mark = pick(random, &["", "", "    @unittest.expectedFailure\n", "    @unittest.skip('old')\n"]);
        let check = pick(random, &["i < 9", "i != 0", "i != 2"]);
        let _ = writeln!(text, "{mark}    def test_{number}(self):\n        for i in range(3):");
        let _ = writeln!(text, "            with self.subTest(i=i):\n                self.assertTrue({check})");
    }
    text
}

/// What each case or file came to, from the gravest of the words that pytest counted for it.
fn plain_verdicts(oracle: &str) -> BTreeMap<String, &'static str> {
    let mut verdicts = BTreeMap::new();
    for (word, name) in oracle.lines().map(|line| line.split_once('\t').unwrap()) {
        let verdict = match word {
            "failed" | "error" => (3, "failure"),
            "xfailed" => (2, "XFAIL"),
            "passed" | "xpassed" => (1, "PASS"),
            "skipped" => (0, "SKIPPED"),
            other => panic!("pytest counted {name} as {other}"),
        };
        verdicts.entry(name.to_owned()).and_modify(|old: &mut (u8, _)| *old = verdict.max(*old)).or_insert(verdict);
    }
    verdicts.into_iter().map(|(name, (_, verdict))| (name, verdict)).collect()
}

#[needs("pytest", "pytest-7")]
#[test]
fn verdicts_are_those_of_plain_pytest() {
    let (first, mut seen) = (setting("RLIT_SEED", 0), BTreeMap::new());
    for seed in first..first + setting("RLIT_CASES", 4) {
        let (random, dir) = (&mut Rng::with_seed(seed), Dir::new());
        let (tool, is_parallel) = (["pytest", "pytest-7"][seed as usize % 2], seed % 4 >= 2);
        dir.write(
            "pytest.ini",
            "[pytest]\nmarkers = slow\naddopts = --doctest-modules --continue-on-collection-errors\n",
        );
        dir.write("conftest.py", conftest(random, is_parallel)).write("one/__init__.py", "");
        dir.write("../plugin/oracle.py", include_str!("oracle.py"));
        for (number, folder) in ["one", "one", ".", "two words", "."].iter().enumerate() {
            dir.write(&format!("{folder}/test_m{number}.py"), module(random));
        }
        let arguments = pick(random, &ARGUMENTS);

        let mut plain = dir.program(need(tool));
        plain.args(["-p", "oracle", "--tb=no"]).args(arguments).env("PYTHONPATH", dir.path("../plugin"));
        let plain = with_pytest(tool, plain);
        let expected = plain_verdicts(&dir.read("oracle.txt"));
        let workers = if is_parallel { "-j2" } else { "-j1" };
        let ours = with_pytest(tool, dir.command(&[&[workers, "--pytest", "--tb=line"], arguments].concat()));
        let verdicts = ours.verdicts();
        let is_failure = |code: &str| ["FAIL", "XPASS", "UNRESOLVED"].contains(&code);
        let verdicts =
            verdicts.iter().map(|(name, code)| (name.clone(), if is_failure(code) { "failure" } else { code }));
        let verdicts = BTreeMap::from_iter(verdicts);
        let differs = |name: &&String| expected.get(*name) != verdicts.get(*name);
        let show = |name| format!("{name}: {:?}, and under rlit {:?}", expected.get(name), verdicts.get(name));
        let differences = Vec::from_iter(expected.keys().chain(verdicts.keys()).filter(differs).map(show));
        assert!(differences.is_empty(), "RLIT_SEED={seed}: {differences:#?}\n{}", ours.stderr);
        ours.exits(plain.status.unwrap());
        expected.values().for_each(|verdict| *seen.entry(*verdict).or_insert(0) += 1);
    }
    println!("{seen:?}");
    assert_eq!(seen.len(), 4, "{seen:?}");
}
