//! The fake HIP runtime of `tests/fake-hip`, built once and set up for one test.
//!
//! ```ignore
//! let dir = Dir::suite("[backends.hip]");
//! dir.write("a.test", "REQUIRES: gpu-mem>=3G\nRUN: %{run} hold 3G 0.1\n");
//! let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx1100:16G"]);
//! hip.rlit(&["."]).gives("a.test [hip:gfx90a]", "PASS");
//! ```

use super::{Answer, Dir, RLIT, project};
use std::ffi::OsStr;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    Rocm5,
    Rocm6,
    /// Only the commonest calls, in a plain `libamdhip64.so`.
    Sparse,
}

/// A kind of machine that AMD's users have, with the ways in which it differs from a row of plain cards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// A small integrated GPU, listed first, and a Radeon card.
    Desktop,
    /// Two dies, of which the driver keeps back a little.
    Mi250,
    /// One MI300X in eight partitions under ROCm 6.0. They share a UUID, and the last has less memory.
    Mi300xPartitions,
    /// Four APUs under ROCm 6.0, on one bus in four PCI domains. Their memory is the host's, so each has only 128 MiB.
    FourMi300a,
    /// An APU for which the firmware has set aside more memory than the host has.
    CarveOutApu,
    /// The last two of a machine's three cards. The driver lists processes by the host's ids.
    Container,
    /// One card, with ROCm among the packages of a Python environment that no variable but `PATH` points to.
    PipInstall,
}

/// The folder with each ABI's library and `hold`. It is named by its sources, and so shared between runs.
fn built() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let sources = project("tests/fake-hip");
        let mut hasher = DefaultHasher::new();
        for name in ["abi.h", "cards.h", "cards.c", "runtime.c", "hold.c", "no-cuda.c", "opencl.c", "symbols.map"] {
            fs::read(sources.join(name)).unwrap().hash(&mut hasher);
        }
        let parent = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let folder = parent.join(format!("fake-hip-{:x}", hasher.finish()));
        if folder.exists() {
            return folder;
        }
        fs::create_dir_all(parent).unwrap();
        let draft = tempfile::tempdir_in(parent).unwrap();
        let cc = |flags: &str, inputs: &[PathBuf], output: &str| {
            let mut cc = Command::new("cc");
            cc.current_dir(&sources).args(flags.split(' ')).args(inputs);
            Answer::of(cc.arg("-o").arg(draft.path().join(output))).exits(0);
        };
        let library = "-shared -fPIC -fvisibility=hidden -Wl,-soname,libamdhip64.so runtime.c cards.c -ldl";
        let versioned = format!("{library} -Wl,--version-script=symbols.map");
        cc(&format!("{versioned} -DROCM=5"), &[], "Rocm5.so");
        cc(&format!("{versioned} -DROCM=6"), &[], "Rocm6.so");
        cc(&format!("{library} -DROCM=5 -DSPARSE"), &[], "Sparse.so");
        cc("-shared -fPIC no-cuda.c", &[], "no-cuda.so");
        cc("-shared -fPIC -Wl,-Bsymbolic opencl.c cards.c -ldl", &[], "opencl.so");
        cc("hold.c", &[draft.path().join("Sparse.so")], "hold");
        // Another run may have got there first, with the same files.
        let _ = fs::rename(draft.path(), &folder);
        folder
    })
}

fn bytes(size: &str) -> u64 {
    let shift = "KMGT".find(size.chars().last().unwrap()).map_or(0, |unit| 10 * (unit + 1));
    size.trim_end_matches(char::is_alphabetic).parse::<u64>().unwrap() << shift
}

/// Writes a card into the driver's files, and returns its line for the file `cards`.
fn install_card(state: &Path, number: usize, card: &str) -> String {
    let write = |name: &str, text: String| {
        fs::create_dir_all(state.join(name).parent().unwrap()).unwrap();
        fs::write(state.join(name), text).unwrap();
    };
    let parts: Vec<&str> = card.split(':').collect();
    let has = |option| u8::from(parts.contains(&option));
    let text = |key: &str| parts.iter().find_map(|part| part.strip_prefix(key)?.strip_prefix('='));
    let value = |key| text(key).map(bytes);
    let anonymous = has("anonymous");
    let [cost, reserve, domain, function] =
        ["cost", "reserve", "domain", "function"].map(|key| value(key).unwrap_or(0));
    let bus = value("bus").unwrap_or(if anonymous == 1 { 0 } else { 3 + number as u64 });
    let pci = format!("{domain:04x}:{bus:02x}:00.{function}");
    let unique_id = if anonymous == 1 { 0 } else { 0xfa4e << 48 | value("uuid").unwrap_or(number as u64) };

    let node = format!("kfd/topology/nodes/{number}");
    let mut properties = format!("location_id {}\ndomain {domain}\nunique_id {unique_id}\n", bus << 8 | function);
    properties += &format!("drm_render_minor {}\n", 128 + number);
    properties.extend(value("dies").map(|dies| format!("num_xcc {dies}\n")));
    properties.extend(value("model").map(|model| format!("device_id {model}\n")));
    write(&format!("{node}/gpu_id"), format!("{}\n", 1000 + number));
    write(&format!("{node}/properties"), properties);
    write(&format!("system/dev/dri/renderD{}", 128 + number), String::new());
    if let Some(vram) = value("vram") {
        write(&format!("system/sys/bus/pci/devices/{pci}/mem_info_vram_total"), format!("{vram}\n"));
    }
    let columns = format!("{} {} {cost} {} {anonymous}", parts[0], bytes(parts[1]), has("apu"));
    let uuid = if anonymous == 1 { "XX".into() } else { format!("{unique_id:016x}") };
    format!("{columns} pci={pci} uuid={uuid} reserve={reserve}\n")
}

/// One call of `hipMalloc`.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub fitted: bool,
    pub card: usize,
    pub bytes: u64,
    /// How many processes held memory on the card afterwards.
    pub holders: usize,
}

/// Another program's hold on a card, until it is dropped.
pub struct Outsider(Child);

impl Outsider {
    /// Waits for the program to end, and says whether the runtime aborted it.
    pub fn was_aborted(&mut self) -> bool {
        std::os::unix::process::ExitStatusExt::signal(&self.0.wait().unwrap()) == Some(libc::SIGABRT)
    }
}

impl Drop for Outsider {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct FakeHip<'a> {
    dir: &'a Dir,
    state: PathBuf,
    /// The `bin` of a Python environment, if ROCm was installed with pip.
    pip_bin: Option<PathBuf>,
}

impl<'a> FakeHip<'a> {
    /// ROCm 6 with these cards. Each is `ARCH:SIZE`, followed by any of `:apu`, `:cost=SIZE` (what each process
    /// takes besides its allocations) and `:anonymous` (no UUID, and a PCI id that all such cards share).
    ///
    /// The named machines also use `:reserve=SIZE` (what the driver keeps back), `:vram=SIZE` (the driver's own figure),
    /// and the numbers `:domain=`, `:bus=`, `:function=`, `:uuid=`, `:dies=` and `:model=`.
    pub fn new(dir: &'a Dir, cards: &[&str]) -> FakeHip<'a> {
        FakeHip::with_abi(dir, cards, Abi::Rocm6)
    }

    pub fn with_abi(dir: &'a Dir, cards: &[&str], abi: Abi) -> FakeHip<'a> {
        let state = dir.root().with_file_name("fake-hip");
        let _ = fs::remove_dir_all(&state);
        fs::create_dir_all(state.join("kfd/proc")).unwrap();
        fs::create_dir_all(state.join("system/dev")).unwrap();
        symlink("/dev/null", state.join("system/dev/kfd")).unwrap();
        let lines: String = cards.iter().enumerate().map(|(number, card)| install_card(&state, number, card)).collect();
        fs::write(state.join("cards"), lines).unwrap();
        let endings: &[&str] = match abi {
            // A linked rlit asks for the version that it was built against.
            _ if cfg!(feature = "hip-sys") => &["", ".5", ".6", ".7"],
            Abi::Rocm5 => &["", ".5"],
            Abi::Rocm6 => &["", ".6"],
            Abi::Sparse => &[""],
        };
        for ending in endings {
            let name = format!("libamdhip64.so{ending}");
            symlink(built().join(format!("{abi:?}.so")), state.join(name)).unwrap();
        }
        symlink(built().join("no-cuda.so"), state.join("libcuda.so.1")).unwrap();
        FakeHip { dir, state, pip_bin: None }
    }

    pub fn machine(dir: &'a Dir, machine: Machine) -> FakeHip<'a> {
        let cards: Vec<String> = match machine {
            Machine::Desktop => vec!["gfx1036:512M:apu:vram=512M".into(), "gfx1100:24G:vram=24G".into()],
            Machine::Mi250 => vec!["gfx90a:64G:vram=64G:reserve=128M".into(); 2],
            Machine::Mi300xPartitions => {
                let size = |n| if n == 7 { "24560M" } else { "24G" };
                (0..8).map(|n| format!("gfx942:{}:vram=192G:bus=3:function={n}:uuid=0:dies=1", size(n))).collect()
            }
            Machine::FourMi300a => {
                (0..4).map(|n| format!("gfx942:128M:apu:domain={n}:bus=2:dies=6:model={}", 0x74a0)).collect()
            }
            Machine::CarveOutApu => vec!["gfx1151:96T:apu:vram=96T".into()],
            Machine::Container => vec!["gfx90a:64G".into(); 3],
            Machine::PipInstall => vec!["gfx1201:16G".into()],
        };
        let mut hip = FakeHip::new(dir, &Vec::from_iter(cards.iter().map(String::as_str)));
        match machine {
            Machine::Mi300xPartitions | Machine::FourMi300a => _ = hip.set("rocm-6.0", ""),
            Machine::Container => {
                // Above Linux's highest process id.
                hip.set("pid-offset", "5000000");
                fs::remove_file(hip.file("system/dev/dri/renderD128")).unwrap();
            }
            Machine::PipInstall => hip.install_with_pip(),
            _ => {}
        }
        hip
    }

    /// Moves the state to where pip puts ROCm's libraries. Like a program built there, `hold` finds them by itself.
    fn install_with_pip(&mut self) {
        let environment = self.state.with_file_name("venv");
        let libraries = environment.join("lib/python3.12/site-packages/_rocm_sdk_core/lib");
        fs::create_dir_all(libraries.parent().unwrap()).unwrap();
        fs::rename(&self.state, &libraries).unwrap();
        let hold = format!(
            "#!/bin/sh\nLD_LIBRARY_PATH='{}' exec '{}' \"$@\"\n",
            libraries.display(),
            built().join("hold").display()
        );
        self.dir.script("../venv/bin/hold", &hold).script("../venv/bin/hipcc", "#!/bin/sh\nexit 1\n");
        (self.state, self.pip_bin) = (libraries, Some(environment.join("bin")));
    }

    /// Adds AMD's OpenCL, which lists the same cards.
    pub fn with_opencl(self) -> FakeHip<'a> {
        symlink(built().join("opencl.so"), self.file("libOpenCL.so.1")).unwrap();
        self
    }

    /// Writes a file of the runtime's state: `set("late-free", "0.3")`.
    pub fn set(&self, name: &str, text: &str) -> &Self {
        fs::write(self.file(name), text).unwrap();
        self
    }

    /// A command for a RUN line that resets the driver for some seconds, the first time that it runs.
    pub fn reset_once(&self, seconds: f64) -> String {
        let [draft, reset] = ["reset-draft", "reset"].map(|name| self.file(name).display().to_string());
        format!("sh -c 'test -e {reset} || {{ echo {seconds} > {draft}; mv {draft} {reset}; }}'")
    }

    /// A file of the runtime's state, which `tests/fake-hip/cards.h` lists. A RUN line that touches `dead-1` kills card 1.
    pub fn file(&self, name: &str) -> PathBuf {
        self.state.join(name)
    }

    /// A program that sees the fake cards and no real one, and has `hold` on its `PATH`.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.dir.program(program);
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = self.pip_bin.clone().into_iter().chain([built().to_owned()]).chain(std::env::split_paths(&path));
        command.env("PATH", std::env::join_paths(path).unwrap());
        match self.pip_bin {
            None => command.env("LD_LIBRARY_PATH", &self.state),
            Some(_) => command.env_remove("LD_LIBRARY_PATH").env_remove("ROCM_PATH").env_remove("HIP_PATH"),
        };
        command.env("RLIT_KFD_ROOT", self.file("kfd")).env("RLIT_SYSTEM_ROOT", self.file("system"));
        command.env_remove("HIP_PLATFORM").env_remove("HSA_XNACK");
        for vendor in ["ROCR", "HIP", "CUDA"] {
            command.env_remove(format!("{vendor}_VISIBLE_DEVICES"));
        }
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(RLIT);
        command.args(args);
        command
    }

    pub fn rlit(&self, args: &[&str]) -> Answer {
        Answer::of(&mut self.command(args))
    }

    /// Makes a call `crash`, `exit`, `hang`, print `noise` or an endless `flood`, or fail with a status such as `999`.
    pub fn fault(&self, call: &str, effect: &str) -> &Self {
        fs::write(self.file("fault"), format!("{call} {effect}\n")).unwrap();
        self
    }

    /// Starts another program that takes `size` of a card, and returns once it has.
    pub fn outsider(&self, card: usize, size: &str) -> Outsider {
        let mut hold = self.program("hold");
        hold.args([size, "@never"]).env("HIP_VISIBLE_DEVICES", card.to_string());
        let mut outsider = Outsider(hold.stdout(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(outsider.0.stdout.take().unwrap()).lines().next();
        assert!(line.is_some(), "the outsider got no memory");
        outsider
    }

    /// Every allocation so far, in order.
    pub fn allocations(&self) -> Vec<Allocation> {
        let allocation = |line: &str| {
            let words: Vec<&str> = line.split(' ').collect();
            Allocation {
                fitted: words[0] == "ok",
                card: words[1].parse().unwrap(),
                bytes: words[2].parse().unwrap(),
                holders: words[3].parse().unwrap(),
            }
        };
        fs::read_to_string(self.file("log")).unwrap_or_default().lines().map(allocation).collect()
    }
}
