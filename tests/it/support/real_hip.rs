//! AMD's own HIP runtime, over the stand-in for its kernel driver in `tests/fake-kfd`.

use super::fake_hip::FakeHip;
use super::{Answer, Dir, RLIT, Running, need, project};
use std::ffi::OsStr;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rocm {
    /// Debian's.
    V5_2,
    /// conda-forge's.
    V6_3,
}

/// Each arch, with the PCI model and revision of a card that has it. libdrm looks up the card's name by those.
const MODELS: [(&str, u32, u32); 6] = [
    ("gfx908", 0x738c, 0x01),
    ("gfx90a", 0x740f, 0x02),
    ("gfx90c", 0x1638, 0xc1),
    ("gfx950", 0x75a0, 0x00),
    ("gfx1030", 0x73bf, 0xc1),
    ("gfx1031", 0x73df, 0xc1),
];

/// The folder with the stand-in and `see`. It is named by their sources, and so shared between runs.
fn built() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    need("libdrm-headers");
    FOLDER.get_or_init(|| {
        let sources = project("tests/fake-kfd");
        let (driver, see) = (["files.c", "kfd.c", "render.c", "../fake-hip/cards.c"], "../fake-hip/see.c");
        let mut hasher = DefaultHasher::new();
        for name in driver.into_iter().chain([see, "driver.h", "../fake-hip/cards.h", "../fake-hip/abi.h"]) {
            fs::read(sources.join(name)).unwrap().hash(&mut hasher);
        }
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fake-kfd-{:x}", hasher.finish()));
        if !folder.exists() {
            let draft = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
            let library = [&["-shared", "-fPIC", "-fvisibility=hidden", "-I."][..], &driver].concat();
            for (arguments, output) in [(library, "driver.so"), (vec![see], "see")] {
                let mut cc = Command::new("cc");
                Answer::of(cc.current_dir(&sources).args(arguments).arg("-o").arg(draft.path().join(output))).exits(0);
            }
            // Another run may have got there first, with the same files.
            let _ = fs::rename(draft.path(), &folder);
        }
        folder
    })
}

/// The program that prints what a HIP runtime says of its cards: see `tests/fake-hip/see.c`.
pub fn see() -> PathBuf {
    built().join("see")
}

pub struct RealHip<'a> {
    /// The machine's state and its books of memory, which the stand-in shares with the fake runtime.
    pub machine: FakeHip<'a>,
    libraries: Vec<PathBuf>,
}

impl<'a> RealHip<'a> {
    /// The cards are written as for [`FakeHip::new`].
    pub fn new(dir: &'a Dir, rocm: Rocm, cards: &[&str]) -> RealHip<'a> {
        let machine = FakeHip::new(dir, cards);
        for fake in ["libamdhip64.so", "libamdhip64.so.6"] {
            fs::remove_file(machine.file(fake)).unwrap();
        }
        symlink(built().join("driver.so"), machine.file("driver.so")).unwrap();
        let mut libraries = vec![machine.file("")];
        match rocm {
            Rocm::V5_2 => symlink(need("hip-5.2"), machine.file("libamdhip64.so")).unwrap(),
            Rocm::V6_3 => libraries.push(need("hip-6.3").parent().unwrap().to_owned()),
        }
        let hip = RealHip { machine, libraries };
        hip.complete_topology();
        hip
    }

    fn append(&self, name: &str, text: &str) {
        let file = self.machine.file(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, fs::read_to_string(&file).unwrap_or_default() + text).unwrap();
    }

    /// Adds a part of a node in the topology. `pairs` is `key=value key=value`.
    fn describe(&self, node: usize, part: &str, pairs: &str) {
        let lines = pairs.replace(' ', "\n").replace('=', " ") + "\n";
        self.append(&format!("kfd/topology/nodes/{node}/{part}/properties"), &lines);
    }

    /// The fake machine has only the files that rlit reads. ROCr wants a processor as node 0, and more of each card.
    fn complete_topology(&self) {
        let cards = fs::read_to_string(self.machine.file("cards")).unwrap();
        let cards = Vec::from_iter(cards.lines().map(|line| Vec::from_iter(line.split(' '))));
        let node = |number: usize| self.machine.file(&format!("kfd/topology/nodes/{number}"));
        for number in (0..cards.len()).rev() {
            fs::rename(node(number), node(number + 1)).unwrap();
        }
        self.append("kfd/topology/generation_id", "1\n");
        self.append("kfd/topology/system_properties", "platform_id 0\n");
        self.append("kfd/topology/nodes/0/gpu_id", "0\n");
        self.describe(0, ".", &format!("cpu_cores_count=1 mem_banks_count=1 io_links_count={}", cards.len()));
        self.describe(0, "mem_banks/0", &format!("heap_type=0 size_in_bytes={}", 64u64 << 30));
        for (number, columns) in cards.iter().enumerate() {
            self.complete_card(number, columns[0], columns[1]);
        }
    }

    fn complete_card(&self, number: usize, arch: &str, bytes: &str) {
        const DOORBELLS_OF_64_BITS: u32 = 0x2000;
        const SRAM_ECC: u32 = 0x400_0000;
        let node = number + 1;
        let (_, model, revision) = MODELS.into_iter().find(|(known, ..)| *known == arch).unwrap();
        let (major, digits) = arch[3..].split_at(arch.len() - 5);
        let digits = u32::from_str_radix(digits, 16).unwrap();
        let (warp, ecc) = if major == "9" { (64, SRAM_ECC) } else { (32, 0) };
        for pairs in [
            &format!("vendor_id=4098 device_id={model} revision={revision} capability={}", DOORBELLS_OF_64_BITS | ecc),
            &format!("gfx_target_version={major}{:02}{:02} wave_front_size={warp}", digits / 16, digits % 16),
            "simd_count=64 simd_per_cu=4 cu_per_simd_array=8 simd_arrays_per_engine=1 array_count=2",
            "max_waves_per_simd=8 max_slots_scratch_cu=32 lds_size_in_kb=64 max_engine_clk_fcompute=1700",
            "fw_version=1000 num_cp_queues=24 mem_banks_count=1 caches_count=1 io_links_count=1",
        ] {
            self.describe(node, ".", pairs);
        }
        self.describe(node, "mem_banks/0", &format!("heap_type=1 size_in_bytes={bytes} width=4096 mem_clk_max=1600"));
        self.describe(node, "caches/0", "level=1 size=16 type=9 cache_line_size=64");
        self.describe(node, "io_links/0", &format!("type=2 weight=20 flags=1 node_from={node} node_to=0"));
        self.describe(
            0,
            &format!("io_links/{number}"),
            &format!("type=2 weight=20 flags=1 node_from=0 node_to={node}"),
        );
        self.append(&format!("system/sys/dev/char/226:{}/device/drm/card{number}", 128 + number), "");
    }

    /// A program that finds AMD's libraries, the stand-in under them, and `see` on its `PATH`.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.machine.program(program);
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = [built().to_owned()].into_iter().chain(std::env::split_paths(&path));
        command.env("PATH", std::env::join_paths(path).unwrap());
        command.env("LD_LIBRARY_PATH", std::env::join_paths(&self.libraries).unwrap());
        command.env("LD_PRELOAD", self.machine.file("driver.so"));
        // rlit is not told of the stand-in, and looks in /dev and /sys as it does on a real machine.
        command.env_remove("RLIT_KFD_ROOT").env_remove("RLIT_SYSTEM_ROOT");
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

    /// Starts another program that takes some GiB of a card until it is dropped, and returns once it has them.
    pub fn outsider(&self, card: usize, gib: u32) -> Running {
        let mut command = self.program(see());
        command.args([&gib.to_string(), "never"]).env("ROCR_VISIBLE_DEVICES", card.to_string());
        let outsider = Running::start(command);
        outsider.wait_for("holding");
        outsider
    }
}
