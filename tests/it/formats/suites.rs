//! One suite, written in each format. Its tests are [`TESTS`], and each of them runs `act.sh` with its own name.

use crate::cases::programs::{build, build_catch2};
use crate::support::{CONFIG, Dir, need, need_lit};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// In the order of their names, which is also the order in which each format lists them.
pub const TESTS: [&str; 8] = ["alpha", "beta", "delta", "gamma", "iota", "kappa", "omega", "sigma"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// RUN lines under a TOML config.
    Lines,
    /// RUN lines under a Python config.
    ShTest,
    /// A Python config's own format, which runs in workers.
    PythonWorker,
    /// lit's `GoogleTest` format. It selects whole shards, so each test is a program here.
    LitGoogleTest,
    GoogleTest,
    Catch2,
    CTest,
    Pytest,
}

use Format::*;

/// The columns of the table, each with the names by which the source knows it: an `impl Format for` and a `Framework`.
pub const COLUMNS: &[(Format, &str)] = &[
    (Lines, "RunLines"),
    (ShTest, "RunLines"),
    (PythonWorker, "PythonFormat"),
    (LitGoogleTest, "Shard"),
    (GoogleTest, "CaseTest StandIn GoogleTest"),
    (Catch2, "CaseTest StandIn Catch2"),
    (CTest, "EntryTest"),
    (Pytest, "Case Uncollected"),
];

/// Notes each start in `starts/` with its arguments, process and variables, and then does what the file `does/NAME` says.
const ACT: &str = r#"name=$1; shift; here=${0%/*}
{ echo "arguments=$*"; echo "process=${1:-$$}"; env; } > "$here/starts/$name.$$"
echo "$name" >> "$here/starts/order"
echo "this is $name"
if test -e "$here/does/$name"; then . "$here/does/$name"; fi
"#;

const PYTEST_START: &str = "import os, subprocess, sys
def act(name):
    subprocess.run(['sh', os.path.dirname(__file__) + '/act.sh', name, str(os.getpid()), *sys.argv[1:]], check=True)
";

static GOOGLETEST: LazyLock<PathBuf> =
    LazyLock::new(|| build("acting.cpp", r#"cxx "$SOURCE" -o program -lgtest -pthread"#).join("program"));
static CATCH2: LazyLock<PathBuf> = LazyLock::new(|| build_catch2("acting.cpp", 3).join("program"));

/// The GoogleTest program whose cases are [`TESTS`].
pub fn googletest_program() -> &'static Path {
    need("googletest");
    &GOOGLETEST
}

/// Writes `act.sh`, and makes the folder in which it takes its notes.
pub fn write_script(dir: &Dir) {
    dir.write("act.sh", ACT).write("starts/order", "");
}

fn python_config(format: &str) -> String {
    format!(
        "import os, lit.formats\n\
         class Own(lit.formats.ShTest):\n    def execute(self, test, lit_config):\n        return super().execute(test, lit_config)\n\
         config.name = 's'\nconfig.suffixes = ['.test']\nconfig.test_format = {format}\n\
         config.test_source_root = config.test_exec_root = os.path.dirname(__file__)\n\
         config.environment['WORD'] = lit_config.params.get('word', '')\n"
    )
}

impl Format {
    pub fn has_run_lines(self) -> bool {
        matches!(self, Lines | ShTest | PythonWorker)
    }

    pub fn has_python_config(self) -> bool {
        self.config_file() == "lit.cfg.py"
    }

    /// Whether each test is a case of a GoogleTest or Catch2 program.
    pub fn has_programs(self) -> bool {
        matches!(self, LitGoogleTest | GoogleTest | Catch2)
    }

    /// The file that makes a folder a suite.
    pub fn config_file(self) -> &'static str {
        match self {
            Lines | GoogleTest | Catch2 | Pytest => "lit.cfg.toml",
            ShTest | PythonWorker | LitGoogleTest => "lit.cfg.py",
            CTest => "CTestTestfile.cmake",
        }
    }

    /// The Python that the suite needs, if it needs one.
    pub fn python(self) -> PathBuf {
        if self == Pytest { need("pytest").with_file_name("python") } else { need_lit(23) }
    }

    /// The suite's name.
    pub fn suite(self) -> &'static str {
        if self == CTest { "ctest" } else { "s" }
    }

    /// The path by which flags name a test.
    pub fn path(self, test: &str) -> String {
        match self {
            Lines | ShTest | PythonWorker => format!("{test}.test"),
            LitGoogleTest => format!("./{test}Tests/0/1"),
            GoogleTest => format!("./Tests/T/{test}"),
            Catch2 => format!("./Tests/{test}"),
            CTest => test.to_owned(),
            Pytest => format!("test_t.py::test_{test}"),
        }
    }

    /// Makes `dir` the suite, with no `[backends]`.
    pub fn write(self, dir: &Dir) {
        write_script(dir);
        let toml = |rest: &str| format!("{CONFIG}[env]\nWORD = '${{param:word:-}}'\n{rest}");
        let config = match self {
            Lines => toml(""),
            GoogleTest => toml("[googletest]\nsuffix = 'Tests'\n"),
            Catch2 => toml("[catch2]\nsuffix = 'Tests'\n"),
            Pytest => toml("PYTEST_DISABLE_PLUGIN_AUTOLOAD = '1'\n[pytest]\n"),
            ShTest => python_config("lit.formats.ShTest()"),
            PythonWorker => python_config("Own()"),
            LitGoogleTest => python_config("lit.formats.GoogleTest('.', 'Tests')"),
            CTest => TESTS.map(|test| format!("add_test({test} /bin/sh ./act.sh {test})\n")).concat(),
        };
        dir.write(self.config_file(), config);
        let link = |program: &Path, name: &str| std::os::unix::fs::symlink(program, dir.path(name)).unwrap();
        match self {
            Lines | ShTest | PythonWorker => {
                TESTS.iter().for_each(|test| _ = dir.write(&self.path(test), format!("RUN: sh %S/act.sh {test}\n")))
            }
            LitGoogleTest => TESTS.iter().for_each(|test| link(googletest_program(), &format!("{test}Tests"))),
            GoogleTest => link(googletest_program(), "Tests"),
            Catch2 => link(&CATCH2, "Tests"),
            CTest => {}
            Pytest => {
                let cases = TESTS.map(|test| format!("def test_{test}():\n    act('{test}')\n")).concat();
                dir.write("test_t.py", format!("{PYTEST_START}{cases}")).write("pytest.ini", "[pytest]\n");
                dir.write(
                    "conftest.py",
                    "def pytest_addoption(parser):\n    parser.addoption('--invisibles', action='store_true')\n",
                );
            }
        }
    }
}
