//! `--check-devices`: runs a small program on each device, and checks what rlit assumes about real hardware.

mod program;
mod steps;

use super::Spec;
use super::machine::Machine;
use super::target::Target;
use indexmap::IndexSet;
use rlit_base::text::count;
use rlit_device::{Device, Monitor, VISIBILITY_VARIABLES};
use rlit_os::Env;
use std::ffi::OsStr;
use steps::{Finding, Outcome};

/// The totals of the last line.
#[derive(Default)]
struct Tally {
    devices: usize,
    mismatches: usize,
}

impl Machine {
    /// Checks every selected device of these backends, and passes the report to `print` line by line.
    /// Returns whether at least one device was checked and nothing differed from what rlit assumes.
    pub fn check_devices(&self, specs: &[&Spec], env: &Env, print: &mut dyn FnMut(String)) -> bool {
        describe_machine(env).into_iter().for_each(&mut *print);
        let (monitor, mut tally, mut seen) = (Monitor::default(), Tally::default(), IndexSet::new());
        let (emulated, real): (Vec<&Spec>, Vec<&Spec>) = specs.iter().partition(|spec| spec.emulator.is_some());
        let (checkable, others): (Vec<&Spec>, Vec<&Spec>) =
            real.iter().partition(|spec| super::model::of(spec.runtime, env).check_program_name().is_some());
        for target in self.targets(&checkable, env).concat() {
            if target.devices.is_empty() {
                print(format!("\n{}", target.describe()));
            }
            // Backends that share a runtime, and several archs of one backend, list the same devices.
            let devices: Vec<_> = target.devices.iter().filter(|device| seen.insert(device.label.clone())).collect();
            if devices.is_empty() {
                continue;
            }
            let built = program::build(&target, env);
            for device in devices {
                print(format!("\n{}", describe_device(device, &target)));
                let findings = match &built {
                    Ok(program) => steps::run(program, &target, device, env, &monitor),
                    Err(why) => vec![Finding::mismatch("build", why.clone())],
                };
                tally.devices += 1;
                tally.mismatches += findings.iter().filter(|finding| finding.outcome == Outcome::Mismatch).count();
                findings.iter().map(Finding::to_string).for_each(&mut *print);
            }
        }
        for why in self.inventory.unreachable() {
            print(format!("\nleft out: {why}"));
        }
        let unchecked = others.iter().filter(|spec| self.selection.backends.is_some() && self.selects(&spec.name));
        unchecked
            .for_each(|spec| print(format!("\n{}: not checked: there is a program only for HIP and CUDA", spec.name)));
        for spec in emulated.iter().filter(|spec| self.selects(&spec.name)) {
            print(format!("\n{}: not checked: it is emulated", spec.name));
        }
        print(match tally {
            Tally { devices: 0, .. } => "\nNo device was checked.".into(),
            Tally { devices, mismatches: 0 } => format!("\n{} checked, with no mismatch.", count(devices, "device")),
            Tally { devices, mismatches } => {
                format!("\n{} checked; mismatches: {mismatches}.", count(devices, "device"))
            }
        });
        tally.devices > 0 && tally.mismatches == 0
    }
}

/// What a reader of a bug report needs to know about the machine.
fn describe_machine(env: &Env) -> Vec<String> {
    use std::env::consts::{ARCH, OS};
    let mut lines = vec![format!("rlit {} on {OS} {ARCH}", env!("CARGO_PKG_VERSION"))];
    let versions = [
        ("kernel", "/proc/sys/kernel/osrelease"),
        ("amdgpu", "/sys/module/amdgpu/version"),
        ("nvidia", "/sys/module/nvidia/version"),
    ];
    for (name, file) in versions {
        lines.extend(std::fs::read_to_string(file).map(|version| format!("{name} {}", version.trim())));
    }
    for name in VISIBILITY_VARIABLES.iter().chain(&["HIP_PLATFORM", "HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK"]) {
        lines.extend(env.get(OsStr::new(name)).map(|value| format!("{name}={}", value.display())));
    }
    lines
}

fn describe_device(device: &Device, target: &Target) -> String {
    let mut parts = vec![device.name.clone(), target.arch.clone()];
    parts.extend(device.total.map(|total| total.to_string()));
    parts.extend(device.reserved().map(|reserved| format!("{reserved} more kept by the driver")));
    parts.extend(device.shares_host_memory.then(|| "shares the host's memory".into()));
    parts.extend(device.pci().map(|pci| format!("PCI {pci}")));
    format!("{}: {}, id {}", device.label, parts.join(", "), device.card)
}
