//! Spells out `%{build}`: the compiler, its offload flags for an arch, the source, and what the link needs.

use super::arch::Family;
use super::target::Setup;
use super::toolchain::{Driver, Toolchain};
use super::{Compilers, launcher};
use crate::device::{HOST_ARCH, Runtime};
use crate::shell::quote;
use std::path::Path;

/// The flags that go before and after the source file.
#[derive(Default)]
struct Flags {
    before: Vec<String>,
    after: Vec<String>,
}

impl Flags {
    /// `text` holds no path, so it can be split at its spaces.
    fn add(&mut self, text: &str) {
        self.before.extend(text.split(' ').map(String::from));
    }

    /// Adds a flag for the linker. A test may use `%{build}` with `-c` and `-Werror`, so clang must not mind it then.
    fn link(&mut self, driver: Driver, flag: String) {
        if driver == Driver::Clang && self.after.is_empty() {
            self.add("-Wno-unused-command-line-argument");
        }
        self.after.push(flag);
    }

    /// Lets the program find the compiler's own runtime, which is seldom on the loader's path.
    fn run_path(&mut self, toolchain: &Toolchain, library: &str) {
        if let Some(folder) = toolchain.folder_of(library) {
            self.link(toolchain.driver, format!("-Wl,-rpath,{}", folder.display()));
        }
    }

    /// Makes clang read a source with another suffix as `language`, and later inputs as what they are.
    fn language(&mut self, language: &str) {
        self.link(Driver::Clang, "-x".into());
        self.after.push("none".into());
        self.add(&format!("-x {language}"));
    }
}

fn offload_flags(runtime: Runtime, toolchain: &Toolchain, arch: &str, file_name: &str) -> Flags {
    let mut flags = Flags::default();
    let family = Family::of(arch);
    match (runtime, toolchain.driver) {
        (Runtime::Hip, Driver::Clang) => {
            flags.add(&format!("--offload-arch={arch} --hip-link"));
            if !file_name.ends_with(".hip") {
                flags.language("hip");
            }
        }
        (Runtime::Hip, _) => flags.add(&format!("--offload-arch={arch}")),
        (Runtime::Cuda, Driver::Clang) => {
            flags.add(&format!("--cuda-gpu-arch={arch}"));
            if !file_name.ends_with(".cu") {
                flags.language("cuda");
            }
            flags.link(Driver::Clang, "-lcudart".into());
        }
        (Runtime::Cuda, _) if file_name.ends_with(".cu") => flags.add(&format!("-arch={arch}")),
        (Runtime::Cuda, _) => flags.add(&format!("-arch={arch} -x cu")),
        (Runtime::Sycl, Driver::AdaptiveCpp) => flags.add(&match family {
            Family::Amd => format!("--acpp-targets=hip:{arch}"),
            Family::Nvidia => format!("--acpp-targets=cuda:{arch}"),
            _ if arch == HOST_ARCH => "--acpp-targets=omp".into(),
            _ => "--acpp-targets=generic".into(),
        }),
        (Runtime::Sycl, _) => {
            // The long forms, which releases before 2023 know too.
            flags.add(&match family {
                Family::Amd => {
                    format!("-fsycl -fsycl-targets=amdgcn-amd-amdhsa -Xsycl-target-backend --offload-arch={arch}")
                }
                Family::Nvidia => {
                    format!("-fsycl -fsycl-targets=nvptx64-nvidia-cuda -Xsycl-target-backend --cuda-gpu-arch={arch}")
                }
                _ => format!("-fsycl -fsycl-targets={arch}"),
            });
            flags.run_path(toolchain, "libsycl.so");
        }
        (Runtime::OpenMp, Driver::Gcc) => flags.add(&match family {
            Family::Amd => {
                format!("-fopenmp -foffload=amdgcn-amdhsa -foffload-options=-march={arch}")
            }
            Family::Nvidia => "-fopenmp -foffload=nvptx-none".into(),
            _ => "-fopenmp".into(),
        }),
        (Runtime::OpenMp, _) => {
            flags.add(&match family {
                Family::Amd | Family::Nvidia => format!("-fopenmp --offload-arch={arch}"),
                _ if arch == "x86_64" => "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu".into(),
                _ if arch == "aarch64" => "-fopenmp -fopenmp-targets=aarch64-unknown-linux-gnu".into(),
                _ => format!("-fopenmp -fopenmp-targets={arch}"),
            });
            flags.run_path(toolchain, "libomptarget.so");
        }
        (Runtime::OpenCl, _) if cfg!(target_os = "macos") => flags.after.extend(["-framework".into(), "OpenCL".into()]),
        (Runtime::OpenCl, _) => flags.after.push("-lOpenCL".into()),
        (Runtime::Host, _) => {}
    }
    flags
}

/// A word of rlit's own making, safe from the shell and from later substitutions.
pub fn literal(word: &str) -> String {
    quote(word).replace('%', "%%")
}

fn program(path: &Path, toolchain: &Toolchain) -> String {
    let arguments = toolchain.arguments.iter().map(|word| quote(word).into_owned());
    let words: Vec<_> = [literal(&path.to_string_lossy())].into_iter().chain(arguments).collect();
    words.join(" ")
}

pub(super) fn compilers(setup: &Setup, toolchain: &Toolchain, arch: &str, file_name: &str) -> Compilers {
    let spec = &setup.spec;
    let (cc, cxx) = (program(&toolchain.cc, toolchain), program(&toolchain.cxx, toolchain));
    let build = spec.build.clone().unwrap_or_else(|| {
        let has_c = matches!(spec.runtime, Runtime::OpenMp | Runtime::OpenCl | Runtime::Host);
        let flags = offload_flags(spec.runtime, toolchain, arch, file_name);
        let launch = launcher::prefix(setup.launcher(), toolchain.driver);
        let mut words = launch.clone().unwrap_or_default();
        words.push(if has_c && file_name.ends_with(".c") { &cc } else { &cxx }.clone());
        words.extend(flags.before.iter().map(|flag| literal(flag)));
        words.extend(spec.flags.iter().map(|flag| quote(flag).into_owned()));
        words.extend(launch.map(|_| launcher::SEPARATOR.into()));
        words.push("%s".into());
        words.extend(flags.after.iter().map(|flag| literal(flag)));
        words.extend(spec.link_flags.iter().map(|flag| quote(flag).into_owned()));
        words.join(" ")
    });
    Compilers { build, cc, cxx }
}
