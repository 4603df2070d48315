//! What differs between programming models at build time: the compilers, their flags, and the archs that they take.
//!
//! To add one, implement `Model` in a file here and add it to `of`. Its run-time half is in `device/runtime/`.

mod cuda;
mod hip;
mod host;
mod opencl;
mod openmp;
mod sycl;

use super::Spec;
use super::command::Flags;
use super::toolchain::{Driver, Places, Toolchain};
use rlit_device::{HOST_ARCH, Runtime, Source};
use rlit_os::Env;

/// The model of a runtime's backends, in the environment of their tests.
pub fn of(runtime: Runtime, env: &Env) -> &'static dyn Model {
    match runtime {
        Runtime::Hip => hip::for_platform(env),
        Runtime::Cuda => &cuda::Cuda,
        Runtime::Sycl => &sycl::Sycl,
        Runtime::OpenMp => &openmp::OpenMp,
        Runtime::OpenCl => &opencl::OpenCl,
        Runtime::Host => &host::Host,
    }
}

pub trait Model: Sync + std::fmt::Debug {
    /// The compiler of a backend that names none. The error says what was looked for.
    fn find(&self, search: &Search) -> Result<Toolchain, &'static str>;

    /// What `%{build}` adds to compile a source file for an arch.
    fn flags(&self, toolchain: &Toolchain, arch: &str, file_name: &str) -> Flags;

    /// Whether the model compiles for this arch, even if the backend does not declare it.
    fn takes_arch(&self, arch: &str) -> bool;

    /// Whether a declared arch is meant for another platform of this model, and so is ignored here.
    fn is_for_other_platform(&self, _arch: &str) -> bool {
        false
    }

    /// What is compiled for when there is no device and no declared arch. Old and new compilers must both know it.
    fn default_arch(&self) -> &'static str {
        HOST_ARCH
    }

    /// Whom to ask for devices, or `None` if there are none. This must work with no compiler, as in a run-only job.
    fn source(&self, search: &Search) -> Option<Source> {
        Some(Source::of(search.spec.runtime))
    }

    /// The variables that name the toolchain's installation, and its usual folder.
    fn roots(&self) -> (&'static [&'static str], Option<&'static str>) {
        (&[], None)
    }

    /// Whose flags a compiler with an unknown name is assumed to take.
    fn usual_driver(&self) -> Driver {
        Driver::Clang
    }

    /// Whether a `.c` file goes to the C compiler.
    fn builds_c(&self) -> bool {
        false
    }

    /// The variables that the toolchain, runtime and libraries read. A name that ends in `*` is a prefix.
    fn variables(&self) -> &'static [&'static str];

    /// The file name under which the model can build the program of `--check-devices`, if it can.
    fn check_program_name(&self) -> Option<&'static str> {
        None
    }
}

/// A search for one backend's toolchain.
pub struct Search<'a> {
    pub spec: &'a Spec,
    pub env: &'a Env,
    pub places: Places,
    model: &'static dyn Model,
}

impl<'a> Search<'a> {
    pub fn new(spec: &'a Spec, env: &'a Env) -> Search<'a> {
        let model = of(spec.runtime, env);
        let (variables, usual) = model.roots();
        Search { spec, env, places: Places::new(env, variables, usual), model }
    }

    /// The compiler that the backend names, or else the model's usual one. The error says what was looked for.
    pub fn toolchain(&self) -> Result<Toolchain, String> {
        let Some(compiler) = &self.spec.compiler else {
            return self.model.find(self).map_err(String::from);
        };
        if let Some(toolchain) = self.first_of(&[compiler]) {
            return Ok(toolchain);
        }
        let mut words = shlex::split(compiler).unwrap_or_default().into_iter();
        let toolchain = words.next().and_then(|program| self.first_of(&[&program]));
        let toolchain = toolchain.ok_or_else(|| format!("the compiler '{compiler}' was not found"))?;
        Ok(Toolchain { arguments: words.collect(), ..toolchain })
    }

    fn first_of(&self, names: &[&str]) -> Option<Toolchain> {
        let program = names.iter().find_map(|name| self.places.first(name))?;
        Some(Toolchain::new(program, self.model.usual_driver()))
    }

    fn clangs(&self) -> impl Iterator<Item = Toolchain> {
        self.places.clangs().into_iter().map(|program| Toolchain::new(program, Driver::Clang))
    }

    fn plain_compiler(&self) -> Result<Toolchain, &'static str> {
        self.first_of(&["c++", "g++", "clang++", "cc", "gcc", "clang"]).ok_or("neither cc nor c++ was found")
    }
}
