//! Finds a backend's compilers, and the parts beside them that its devices are listed with.

use super::Spec;
use crate::device::{self, Runtime, Source};
use crate::os::{Env, Tree};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Whose flags a compiler takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Hipcc,
    Nvcc,
    AdaptiveCpp,
    Gcc,
    /// Also what is assumed of a compiler with an unknown name.
    Clang,
}

impl Driver {
    /// What the program's name says.
    pub fn of(program: &Path) -> Option<Driver> {
        let signs = [
            ("hipcc", Driver::Hipcc),
            ("nvcc", Driver::Nvcc),
            ("acpp", Driver::AdaptiveCpp),
            ("syclcc", Driver::AdaptiveCpp),
            ("clang", Driver::Clang),
            ("gcc", Driver::Gcc),
            ("g++", Driver::Gcc),
        ];
        let name = file_name(program);
        signs.into_iter().find(|(sign, _)| name.contains(sign)).map(|(_, driver)| driver)
    }
}

#[derive(Clone, Debug)]
pub struct Toolchain {
    pub cc: PathBuf,
    pub cxx: PathBuf,
    /// What follows the program in the `compiler` key.
    pub arguments: Vec<String>,
    pub driver: Driver,
}

/// The names of C drivers, each with its C++ twin.
const TWINS: [(&str, &str); 5] =
    [("clang", "clang++"), ("gcc", "g++"), ("icx", "icpx"), ("nvc", "nvc++"), ("cc", "c++")];

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Toolchain {
    fn new(program: PathBuf, arguments: Vec<String>, runtime: Runtime) -> Toolchain {
        let name = file_name(&program);
        let unknown = match runtime {
            Runtime::Hip => Driver::Hipcc,
            Runtime::Cuda => Driver::Nvcc,
            _ => Driver::Clang,
        };
        let driver = Driver::of(&program).unwrap_or(unknown);
        // `x86_64-linux-gnu-gcc-12`, `amdclang++`: the twin differs in one part of the name.
        let twin = |from: &str, to: &str| {
            let part = |part: &str| match part.strip_suffix(from) {
                Some(start @ ("" | "amd")) => format!("{start}{to}"),
                _ => part.to_owned(),
            };
            let twin = program.with_file_name(name.split('-').map(part).collect::<Vec<_>>().join("-"));
            (twin != program && twin.is_file()).then_some(twin)
        };
        Toolchain {
            cc: TWINS.iter().find_map(|(c, cxx)| twin(cxx, c)).unwrap_or(program.clone()),
            cxx: TWINS.iter().find_map(|(c, cxx)| twin(c, cxx)).unwrap_or(program.clone()),
            arguments,
            driver,
        }
    }

    /// The folder of a library that was installed with the compiler.
    pub fn folder_of(&self, library: &str) -> Option<PathBuf> {
        let real = self.cxx.canonicalize().ok()?;
        let root = real.parent()?.parent()?;
        let per_target = format!("lib/{}-unknown-linux-gnu", device::HOST_ARCH);
        let folders = ["lib", "lib64", &per_target].map(|below| root.join(below));
        folders.into_iter().find(|folder| folder.join(library).exists())
    }

    pub fn offload_folder(&self) -> Option<PathBuf> {
        self.folder_of("libomptarget.so")
    }

    /// The `sycl-ls` that belongs to this compiler.
    fn lister(&self) -> Option<PathBuf> {
        let real = self.cxx.canonicalize().ok();
        let places = [Some(&self.cxx), real.as_ref()].into_iter().flatten();
        places.filter_map(|place| which::which(place.with_file_name("sycl-ls")).ok()).next()
    }
}

/// Where programs are looked for: a test's `PATH`, then the runtime's usual folders.
struct Places(Vec<PathBuf>);

impl Places {
    fn new(env: &Env, runtime: Runtime) -> Places {
        let path = env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        let (variables, usual): (&[&str], _) = match runtime {
            Runtime::Hip => (&["ROCM_PATH", "HIP_PATH"], Some("/opt/rocm")),
            Runtime::OpenMp => (&["ROCM_PATH"], Some("/opt/rocm")),
            Runtime::Cuda => (&["CUDA_PATH", "CUDA_HOME"], Some("/usr/local/cuda")),
            _ => (&[], None),
        };
        let value = |name: &&str| env.get(OsStr::new(name)).cloned().or_else(|| std::env::var_os(name));
        let roots = variables.iter().filter_map(value).chain(usual.map(OsString::from));
        let roots = roots.filter(|root| !root.is_empty()).map(|root| Path::new(&root).join("bin"));
        Places(std::env::split_paths(&path).chain(roots).collect())
    }

    fn all(&self, name: &str) -> Vec<PathBuf> {
        let path = std::env::join_paths(&self.0).ok();
        let found = which::which_in_all(name, path, std::env::current_dir().unwrap_or_default());
        found.into_iter().flatten().flat_map(std::path::absolute).collect()
    }

    fn first(&self, name: &str) -> Option<PathBuf> {
        self.all(name).into_iter().next()
    }

    /// Every `clang++`, then those named as Debian names them, the newest first.
    fn clangs(&self) -> Vec<PathBuf> {
        let mut versioned = Vec::new();
        for entry in self.0.iter().flat_map(std::fs::read_dir).flatten().flatten() {
            let name = entry.file_name();
            let version = name.to_str().and_then(|name| name.strip_prefix("clang++-")?.parse::<u32>().ok());
            versioned.extend(version.map(|version| (version, entry.path())));
        }
        versioned.sort_by_key(|(version, _)| std::cmp::Reverse(*version));
        let mut clangs = self.all("clang++");
        clangs.extend(versioned.into_iter().flat_map(|(_, path)| std::path::absolute(path)));
        clangs
    }
}

/// Whether the OpenCL header and library are installed. Only the compiler knows all the places where it looks.
fn builds_opencl(toolchain: &Toolchain, spec: &Spec, env: &Env) -> bool {
    let flags = || spec.flags.iter().chain(&spec.link_flags);
    if cfg!(target_os = "macos") || flags().any(|flag| flag.contains('%')) {
        return true;
    }
    let attempt = || -> std::io::Result<bool> {
        let folder = tempfile::tempdir()?;
        let program = "#define CL_TARGET_OPENCL_VERSION 120\n#include <CL/cl.h>\nint main(void) { return 0; }\n";
        std::fs::write(folder.path().join("trial.c"), program)?;
        let mut argv = vec![toolchain.cc.clone().into(), "trial.c".into()];
        argv.extend(flags().map(OsString::from).chain(["-lOpenCL".into()]));
        let tree = Tree::default();
        tree.set_deadline(Some(Instant::now() + Duration::from_secs(60)));
        let captured = tree.capture(&argv, env, Some(folder.path()), 1 << 16);
        tree.set_deadline(None);
        tree.end();
        let captured = captured?;
        // Any other failure, such as a bad flag, is for the tests to show.
        let stderr = String::from_utf8_lossy(&captured.stderr);
        Ok(captured.status == 0 || !(stderr.contains("CL/cl.h") || stderr.contains("-lOpenCL")))
    };
    attempt().unwrap_or(true)
}

fn named(compiler: &str, places: &Places, runtime: Runtime) -> Result<Toolchain, String> {
    if let Some(program) = places.first(compiler) {
        return Ok(Toolchain::new(program, Vec::new(), runtime));
    }
    let mut words = shlex::split(compiler).unwrap_or_default().into_iter();
    let program = words.next().and_then(|program| places.first(&program));
    let program = program.ok_or_else(|| format!("the compiler '{compiler}' was not found"))?;
    Ok(Toolchain::new(program, words.collect(), runtime))
}

/// The backend's `compiler-launcher`. One that is missing costs time, but must not change a verdict.
pub fn launcher(spec: &Spec, env: &Env) -> Vec<String> {
    static WARNING: std::sync::Once = std::sync::Once::new();
    let Some((name, arguments)) = spec.launcher.split_first() else {
        return Vec::new();
    };
    let Some(program) = Places::new(env, Runtime::Host).first(name) else {
        WARNING.call_once(|| {
            crate::diag::warn(format!("the compiler-launcher '{name}' was not found; compiling without it"))
        });
        return Vec::new();
    };
    [&[program.to_string_lossy().into_owned()], arguments].concat()
}

/// The error says what was looked for.
pub fn find(spec: &Spec, env: &Env) -> Result<Toolchain, String> {
    let places = Places::new(env, spec.runtime);
    if let Some(compiler) = &spec.compiler {
        return named(compiler, &places, spec.runtime);
    }
    let make = |program| Toolchain::new(program, Vec::new(), spec.runtime);
    let any = |names: &[&str]| names.iter().find_map(|name| places.first(name)).map(make);
    let plain = || any(&["c++", "g++", "clang++", "cc", "gcc", "clang"]).ok_or("neither cc nor c++ was found");
    let found = match spec.runtime {
        Runtime::Hip => any(&["hipcc", "amdclang++"]).ok_or("neither hipcc nor amdclang++ was found"),
        Runtime::Cuda => any(&["nvcc"]).ok_or("nvcc was not found"),
        Runtime::Sycl => any(&["icpx"])
            .or_else(|| places.clangs().into_iter().map(make).find(|clang| clang.folder_of("libsycl.so").is_some()))
            .or_else(|| any(&["acpp"]))
            .ok_or("none of icpx, a clang++ with SYCL and acpp was found"),
        Runtime::OpenMp => {
            let mut clangs = places.clangs().into_iter().chain(places.first("amdclang++")).map(make);
            clangs.find(|clang| clang.offload_folder().is_some()).ok_or("no clang with libomptarget was found")
        }
        Runtime::OpenCl => plain().and_then(|plain| {
            let complete = builds_opencl(&plain, spec, env);
            complete.then_some(plain).ok_or("CL/cl.h or libOpenCL.so was not found")
        }),
        Runtime::Host => plain(),
    };
    found.map_err(String::from)
}

/// Whom to ask for the backend's devices. They can be listed with no compiler, as a run-only job needs.
pub fn source<'a>(spec: &Spec, env: &Env, toolchain: impl FnOnce() -> Option<&'a Toolchain>) -> Option<Source> {
    Some(match spec.runtime {
        Runtime::Hip => Source::Hip,
        Runtime::Cuda => Source::Cuda,
        Runtime::OpenCl => Source::OpenCl,
        Runtime::OpenMp => Source::OpenMp(toolchain().and_then(Toolchain::offload_folder)),
        Runtime::Sycl => match toolchain() {
            Some(toolchain) if toolchain.driver == Driver::AdaptiveCpp => Source::AdaptiveCpp,
            toolchain => {
                let own = toolchain.and_then(Toolchain::lister);
                Source::Sycl(own.or_else(|| Places::new(env, spec.runtime).first("sycl-ls")))
            }
        },
        Runtime::Host => return None,
    })
}
