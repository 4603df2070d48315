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

/// The folder with each ABI's library and `hold`. It is named by its sources, and so shared between runs.
fn built() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let sources = project("tests/fake-hip");
        let mut hasher = DefaultHasher::new();
        for name in ["abi.h", "cards.h", "cards.c", "runtime.c", "hold.c", "no-cuda.c", "symbols.map"] {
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

impl Drop for Outsider {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct FakeHip<'a> {
    dir: &'a Dir,
    state: PathBuf,
}

impl<'a> FakeHip<'a> {
    /// ROCm 6 with these cards. Each is `ARCH:SIZE`, followed by any of `:apu`, `:cost=SIZE` (what each process
    /// takes besides its allocations) and `:anonymous` (no UUID, and a PCI id that all such cards share).
    pub fn new(dir: &'a Dir, cards: &[&str]) -> FakeHip<'a> {
        FakeHip::with_abi(dir, cards, Abi::Rocm6)
    }

    pub fn with_abi(dir: &'a Dir, cards: &[&str], abi: Abi) -> FakeHip<'a> {
        let state = dir.root().with_file_name("fake-hip");
        let _ = fs::remove_dir_all(&state);
        fs::create_dir_all(state.join("kfd/proc")).unwrap();
        let mut lines = String::new();
        for (number, card) in cards.iter().enumerate() {
            let parts: Vec<&str> = card.split(':').collect();
            let has = |option| u8::from(parts.contains(&option));
            let cost = parts.iter().find_map(|part| part.strip_prefix("cost=")).map_or(0, bytes);
            lines += &format!("{} {} {cost} {} {}\n", parts[0], bytes(parts[1]), has("apu"), has("anonymous"));
            let node = state.join(format!("kfd/topology/nodes/{number}"));
            let bus = if has("anonymous") == 1 { 0 } else { 3 + number };
            fs::create_dir_all(&node).unwrap();
            fs::write(node.join("gpu_id"), format!("{}\n", 1000 + number)).unwrap();
            fs::write(node.join("properties"), format!("location_id {}\ndomain 0\n", bus << 8)).unwrap();
        }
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
        FakeHip { dir, state }
    }

    /// A file of the runtime's state, which `tests/fake-hip/cards.h` lists. A RUN line that touches `dead-1` kills card 1.
    pub fn file(&self, name: &str) -> PathBuf {
        self.state.join(name)
    }

    /// A program that sees the fake cards and no real one, and has `hold` on its `PATH`.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.dir.program(program);
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = [built().to_owned()].into_iter().chain(std::env::split_paths(&path));
        command.env("PATH", std::env::join_paths(path).unwrap());
        command.env("LD_LIBRARY_PATH", &self.state).env("RLIT_KFD_ROOT", self.file("kfd"));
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
        let mut hold = self.program(built().join("hold"));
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
