//! The tools that tests may need, and how each is found. The attribute reads this file when the tests are built, and the
//! tests include it to find the same tools when they run.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

enum Place {
    /// A program of the tool's name on `PATH`.
    OnPath,
    /// The first of these programs. A bare name is looked for on `PATH`.
    Programs(&'static [&'static str]),
    /// A file, by an absolute path or from the project's root.
    File(&'static str),
    /// A header that `c++` finds.
    Header(&'static str),
    /// The Python of the environment of this name, in the folder that `RLIT_TEST_LITS` names or else in `target/lits`.
    Lit,
    /// Permission for one process to trace another that agrees to it.
    Ptrace,
    /// Something that the machine allows, if this shell command succeeds.
    Allowed(&'static str),
}

const TOOLS: &[(&str, Place)] = &[
    ("actionlint", Place::OnPath),
    ("c++", Place::OnPath),
    ("catch2-2", Place::Header("catch2/catch.hpp")),
    ("catch2-3", Place::File("target/tools/catch2/include/catch2/catch_version_macros.hpp")),
    ("cc", Place::OnPath),
    ("ccache", Place::OnPath),
    ("check-jsonschema", Place::OnPath),
    ("chromium", Place::Programs(&["chromium", "chromium-browser", "google-chrome"])),
    ("clang-19", Place::OnPath),
    ("cmake", Place::OnPath),
    ("ctest", Place::OnPath),
    ("ctest-4", Place::File("target/tools/cmake/bin/ctest")),
    ("eu-stack", Place::OnPath),
    ("ctest-newest", Place::File("target/tools/ctest-newest/bin/ctest")),
    ("ctest-oldest", Place::File("target/tools/ctest-oldest/bin/ctest")),
    ("FileCheck", Place::OnPath),
    ("FileCheck-19", Place::OnPath),
    ("FileCheck-22", Place::OnPath),
    ("gdb", Place::OnPath),
    ("googletest", Place::Header("gtest/gtest.h")),
    ("googletest-sources", Place::File("/usr/src/googletest/googletest/src/gtest-all.cc")),
    ("hip-5.2", Place::File("/usr/lib/x86_64-linux-gnu/libamdhip64.so.5")),
    ("hip-6.3", Place::File("target/tools/hip-6.3/lib/libamdhip64.so.6")),
    ("hip-headers", Place::Header("hip/hip_runtime_api.h")),
    ("hipcc", Place::OnPath),
    ("libdrm-headers", Place::Header("libdrm/amdgpu_drm.h")),
    ("libomptarget", Place::File("/usr/lib/llvm-19/lib/libomptarget.so")),
    ("lit15", Place::Lit),
    ("lit18", Place::Lit),
    ("lit22", Place::Lit),
    ("lit23", Place::Lit),
    ("lldb-19", Place::OnPath),
    ("make", Place::OnPath),
    ("mpiexec", Place::OnPath),
    ("ninja", Place::OnPath),
    ("oclgrind", Place::OnPath),
    ("opencl-headers", Place::Header("CL/cl.h")),
    ("opt", Place::Programs(&["opt-19", "opt"])),
    ("pocl", Place::File("/etc/OpenCL/vendors/pocl.icd")),
    ("ps", Place::OnPath),
    ("ptrace", Place::Ptrace),
    ("py-spy", Place::OnPath),
    ("pytest", Place::File("target/tools/pytest/bin/pytest")),
    ("pytest-7", Place::File("target/tools/pytest-7/bin/pytest")),
    ("python3", Place::OnPath),
    // Only root may give a file to another user.
    ("root", Place::Allowed("test $(id -u) = 0")),
    ("script", Place::OnPath),
    ("setpriv", Place::OnPath),
    ("slurmctld", Place::Programs(&["slurmctld", "/usr/sbin/slurmctld"])),
    ("timeout", Place::OnPath),
    ("valgrind", Place::OnPath),
    // Extended attributes on the files of the temporary folder.
    (
        "xattr",
        Place::Allowed(
            "python3 -c 'import os, tempfile; f = tempfile.TemporaryFile(); os.setxattr(f.fileno(), \"user.a\", bytes(1))'",
        ),
    ),
];

/// Every tool, with its path if it is there. A header's path is that of the compiler that finds it.
pub static FOUND: LazyLock<BTreeMap<&str, Option<PathBuf>>> =
    LazyLock::new(|| TOOLS.iter().map(|(name, place)| (*name, find(name, place))).collect());

/// The names of the tools that are not there, with commas between them.
pub fn missing() -> String {
    Vec::from_iter(FOUND.iter().filter(|(_, path)| path.is_none()).map(|(name, _)| *name)).join(", ")
}

fn find(name: &str, place: &Place) -> Option<PathBuf> {
    let existing = |path: PathBuf| path.exists().then_some(path);
    let project = Path::new(crate::PROJECT);
    match place {
        Place::OnPath => program(name),
        Place::Programs(names) => names.iter().find_map(|name| program(name)),
        Place::File(path) => existing(project.join(path)),
        Place::Header(header) => program("c++").filter(|compiler| has_header(compiler, header)),
        Place::Lit => {
            let lits = std::env::var_os("RLIT_TEST_LITS").unwrap_or("target/lits".into());
            existing(project.join(lits).join(name).join("bin/python"))
        }
        Place::Ptrace => {
            let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
            existing("/proc/self".into()).filter(|_| !["2", "3"].contains(&scope.trim()))
        }
        Place::Allowed(command) => program("sh")
            .filter(|sh| Command::new(sh).args(["-c", command]).output().is_ok_and(|it| it.status.success())),
    }
}

fn program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// The header is not read, so a broken one fails the tests that use it.
fn has_header(compiler: &Path, header: &str) -> bool {
    let mut command = Command::new(compiler);
    command.args(["-I/opt/rocm/include", "-E", "-x", "c++", "-"]);
    let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    child.is_ok_and(|mut child| {
        let asked = writeln!(child.stdin.take().unwrap(), "#if !__has_include(<{header}>)\n#error\n#endif");
        child.wait().is_ok_and(|status| status.success()) && asked.is_ok()
    })
}
