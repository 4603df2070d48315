//! Tells the compilers and text tools that work on the host from the programs that may use a device.

use super::prefixes::{Prefixes, base_name};
use super::read::posix;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

const COMPILERS: &str = "cc c++ cpp gcc g++ gfortran clang clang++ clang-cl clang-cpp flang flang-new cl link \
    hipcc amdclang amdclang++ amdflang nvcc nvc nvc++ nvfortran ptxas nvlink fatbinary icx icpx icx-cl ifx dpcpp acpp \
    syclcc mpicc mpicxx mpic++ mpifort rustc dxc glslc ocloc as ld ld.lld lld lld-link opt llc mlir-opt mlir-translate \
    clang-offload-bundler clang-offload-packager clang-offload-wrapper clang-linker-wrapper sycl-post-link \
    llvm-as llvm-link llvm-mc llvm-spirv spirv-as spirv-val ccache sccache buildcache distcc icecc";

/// Tools that print the contents of files, or of their input.
const READERS: &str = "FileCheck filecheck cat diff cmp comm grep egrep fgrep sed awk gawk head tail sort uniq cut tr \
    tee paste od xxd hexdump strings jq c++filt ls nm objdump readelf cuobjdump nvdisasm spirv-dis llvm-cxxfilt \
    llvm-dis llvm-dwarfdump llvm-nm llvm-objdump llvm-readelf llvm-readobj llvm-strings llvm-cov llvm-profdata";

/// Tools and builtins that print nothing of interest.
const UTILITIES: &str = ": [ test true false sleep seq yes wc count split-file cd pushd popd export ulimit umask \
    mkdir rmdir rm cp mv ln touch chmod basename dirname pwd ar ranlib strip objcopy llvm-ar llvm-ranlib llvm-strip \
    llvm-objcopy tar gzip gunzip";

/// Programs that only start the command in their arguments.
const STARTERS: [&str; 5] = ["time", "timeout", "nice", "nohup", "stdbuf"];

/// What kind of program a command runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Any program that rlit does not know. It may use a device, and its output is its own.
    #[default]
    Program,
    /// `echo` or `printf`.
    Printer,
    /// A compiler or text tool. Its output repeats the test's files, so it is never evidence.
    Reader,
    /// Another host tool, such as `mkdir` or `sleep`.
    Utility,
}

/// The programs that are known to need no device: rlit's own list, and a config's additions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostTools {
    added: BTreeSet<String>,
}

impl HostTools {
    /// `added` are names or paths of programs. Only the base name is compared.
    pub fn new(added: impl IntoIterator<Item = impl AsRef<str>>) -> HostTools {
        HostTools { added: added.into_iter().map(|name| base_name(name.as_ref()).to_owned()).collect() }
    }

    /// Whether the command with these words may use a device: it is under `%{run}`, or is no known host tool.
    pub fn needs_device(&self, words: &[impl AsRef<str>]) -> bool {
        let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
        let prefixes = Prefixes::of(&words);
        prefixes.under_run || self.role(&words[prefixes.program..]) == Role::Program
    }

    /// `words` are a program and its arguments.
    pub(super) fn role(&self, mut words: &[&str]) -> Role {
        while let [name, rest @ ..] = words
            && STARTERS.contains(&base_name(name))
        {
            let is_option = |word: &&&str| word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
            words = &rest[rest.iter().take_while(is_option).count()..];
        }
        let Some((program, arguments)) = words.split_first() else {
            return Role::Utility;
        };
        let name = base_name(program);
        // rlit's own helper, which `%{build}` starts when the backend has a `compiler-launcher`.
        if self.added.contains(name) || arguments.first().is_some_and(|flag| *flag == "--internal-cached-build") {
            return Role::Reader;
        }
        if is_built_by_test(program) || starts_other_programs(name, arguments) {
            return Role::Program;
        }
        let name = without_version(name);
        let is_in = |list: &str, name: &str| list.split_ascii_whitespace().any(|known| known == name);
        // A cross compiler, such as `aarch64-linux-gnu-g++`.
        let after_triple = name
            .rsplit_once('-')
            .filter(|(triple, _)| triple.contains("-linux-") || triple.ends_with("-mingw32"))
            .map(|it| it.1);
        match after_triple.unwrap_or(name) {
            "echo" | "@echo" | "printf" => Role::Printer,
            "grep" if arguments.contains(&"-q") => Role::Utility,
            name if is_in(COMPILERS, name) || is_in(READERS, name) => Role::Reader,
            name if is_in(UTILITIES, name) => Role::Utility,
            _ => Role::Program,
        }
    }
}

/// One command of a line, for callers that inspect a test without running it.
pub struct CommandOutline {
    /// The program and its arguments, without `env`, `not` and quotes.
    pub words: Vec<String>,
    pub under_run: bool,
    pub is_host_tool: bool,
}

/// The commands of a line for either shell. An `sh -c` gives the commands of its script.
pub fn outline(line: &str) -> Vec<CommandOutline> {
    let mut outlines = Vec::new();
    for command in posix::commands(line, true) {
        let words = command.texts();
        let Prefixes { program, under_run, .. } = Prefixes::of(&words);
        let words = &words[program..];
        match posix::script_position(words).filter(|at| at + 1 == words.len()) {
            Some(at) => outlines.extend(
                outline(words[at]).into_iter().map(|it| CommandOutline { under_run: under_run || it.under_run, ..it }),
            ),
            None => outlines.push(CommandOutline {
                words: words.iter().map(|word| word.to_string()).collect(),
                under_run,
                is_host_tool: HostTools::default().role(words) != Role::Program,
            }),
        }
    }
    outlines
}

/// A test may well call its own program `sort` or `count`.
fn is_built_by_test(program: &str) -> bool {
    let mut folders = program.rsplit(std::path::is_separator).skip(1);
    folders.any(|folder| matches!(folder, "." | "Output") || folder.ends_with(".tmp")) || program.starts_with("..")
}

fn starts_other_programs(name: &str, arguments: &[&str]) -> bool {
    match name {
        "nvcc" => arguments.iter().any(|word| matches!(*word, "-run" | "--run")),
        "awk" | "gawk" => arguments.iter().any(|word| word.contains("system") || word.contains("getline")),
        _ => false,
    }
}

/// `clang` for `clang-19`.
fn without_version(name: &str) -> &str {
    match name.rsplit_once('-') {
        Some((stem, version)) if version.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') => stem,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_tool_needs_no_device() {
        let tools = HostTools::new(["/opt/bin/mycc"]);
        let needs = |line: &str| tools.needs_device(&line.split(' ').collect::<Vec<_>>());
        for line in [
            "/usr/bin/clang++-19 a.cpp",
            "env A=1 not ccache hipcc a.hip",
            "timeout 60 x86_64-linux-gnu-gcc-12 a.c",
            "not --crash /llvm/bin/opt",
            "FileCheck a.c",
            "mycc a.c",
            "env",
        ] {
            assert!(!needs(line), "{line}");
        }
        for line in [
            "/out/a.tmp",
            "./sort",
            "/out/Output/a.tmp/count",
            "sh -c clang",
            "env -C dir clang",
            "timeout 60 prog",
            "nvcc --run a.cu",
            "llvm-omp-device-info",
            "env RLIT_TARGET=hip cat",
        ] {
            assert!(needs(line), "{line}");
        }
    }
}
