//! `--show-devices`: the inventory and each backend's toolchain, as a table or as JSON.

use super::Spec;
use super::machine::{Machine, all_at_once, builtins};
use super::setup::Setup;
use rlit_base::units::Bytes;
use rlit_device::Device;
use rlit_os::Env;
use serde_json::json;
use std::io::{self, Write};
use std::sync::Arc;

struct Row<'a> {
    spec: &'a Spec,
    /// The compiler, or the suite's own build command.
    toolchain: Result<String, String>,
    devices: Vec<Arc<Device>>,
    no_device: Option<String>,
}

/// Each device once, although backends that share a runtime all list it.
fn devices<'a>(rows: &'a [Row]) -> impl Iterator<Item = &'a Arc<Device>> {
    let all = rows.iter().flat_map(|row| &row.devices);
    let distinct: indexmap::IndexMap<_, _> = all.map(|device| ((&device.label, &device.card), device)).collect();
    distinct.into_values()
}

fn write_json(rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
    let device = |device: &Arc<Device>| {
        json!({
            "backend": device.runtime.name(),
            "index": device.index,
            "kind": device.kind.name(),
            "name": device.name,
            "arch": device.arch,
            "vendor": device.vendor.name(),
            "total_bytes": device.total,
            "free_bytes": device.free,
            "reserved_bytes": device.reserved(),
            "warp_size": device.warp_size,
            "integrated": device.integrated,
            "shares_host_memory": device.shares_host_memory,
            "process_limit": device.process_limit(),
            "emulated": device.emulated,
            "card": device.card,
            "uuid": device.uuid(),
            "pci": device.pci(),
        })
    };
    let backend = |row: &Row| {
        json!({
            "name": row.spec.name,
            "runtime": row.spec.runtime.name(),
            "compiler": row.toolchain.as_ref().ok(),
            "no_toolchain": row.toolchain.as_ref().err(),
            "devices": row.devices.iter().map(|device| &device.label).collect::<Vec<_>>(),
            "emulator": row.spec.emulator.as_ref().map(|emulator| &emulator.words),
            "no_device": row.no_device,
        })
    };
    let all = json!({
        "version": 1,
        "devices": devices(rows).map(device).collect::<Vec<_>>(),
        "backends": rows.iter().map(backend).collect::<Vec<_>>(),
    });
    writeln!(out, "{all:#}")
}

fn write_table<const N: usize>(head: [&str; N], body: Vec<[String; N]>, out: &mut dyn Write) -> io::Result<()> {
    let lines: Vec<_> = [head.map(String::from)].into_iter().chain(body).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    for line in &lines {
        let cells: Vec<_> = line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(out, "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

fn write_text(rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
    let size = |bytes: Option<Bytes>| bytes.map_or("-".into(), |bytes| bytes.to_string());
    let device = |device: &Arc<Device>| {
        let (label, kind) = (device.label.to_string(), device.kind.name().into());
        [label, kind, device.arch.clone(), size(device.total), size(device.free), device.name.clone()]
    };
    match devices(rows).map(device).collect::<Vec<_>>() {
        none if none.is_empty() => writeln!(out, "No devices.")?,
        body => write_table(["DEVICE", "KIND", "ARCH", "MEMORY", "FREE", "NAME"], body, out)?,
    }
    let backend = |row: &Row| {
        let toolchain = row.toolchain.clone().unwrap_or_else(|why| format!("none: {why}"));
        let devices = match (&row.no_device, row.devices.len()) {
            (Some(why), _) => format!("no device: {why}"),
            (None, 0) => "runs on the CPU".into(),
            (None, count) if row.spec.emulator.is_some() => rlit_base::text::count(count, "emulated device"),
            (None, count) => rlit_base::text::count(count, "device"),
        };
        [row.spec.name.clone(), toolchain, devices]
    };
    writeln!(out)?;
    write_table(["BACKEND", "TOOLCHAIN", "DEVICES"], rows.iter().map(backend).collect(), out)
}

impl Machine {
    fn row<'a>(&self, spec: &'a Spec, env: &Env) -> Row<'a> {
        let setup = Setup::new(spec, env);
        let (devices, no_device) = match self.inventory(&setup) {
            None => (Vec::new(), None),
            Some(Err(why)) => (Vec::new(), Some(why)),
            Some(Ok(mut devices)) => {
                devices.retain(|device| self.keeps(spec, Some(device)));
                let why = devices.is_empty().then(|| "--device leaves none".into());
                (devices, why)
            }
        };
        let toolchain = match setup.own_build() {
            Some(build) => Ok(build.clone()),
            None => setup.toolchain().map(|found| found.cxx.display().to_string()).map_err(String::clone),
        };
        Row { spec, toolchain, devices, no_device }
    }

    /// `--show-devices`. With no specs every built-in backend is shown, and otherwise those that `--backend` names.
    pub fn show(&self, specs: &[&Spec], env: &Env, json: bool, out: &mut dyn Write) -> anyhow::Result<()> {
        let builtins = builtins();
        let wanted = |builtin: &&Spec| {
            let declared = specs.iter().any(|spec| spec.name == builtin.name);
            specs.is_empty() || !declared && self.selection.backends.is_some()
        };
        let mut specs: Vec<&Spec> = specs.iter().copied().chain(builtins.iter().filter(wanted)).collect();
        // Folders may each have their own flags for a backend; it is still one backend.
        let emulator = |spec: &Spec| spec.emulator.as_ref().map(|emulator| emulator.words.clone());
        let mut seen = std::collections::HashSet::new();
        specs.retain(|spec| self.selects(&spec.name) && seen.insert((&spec.name, &spec.compiler, emulator(spec))));
        let rows = all_at_once(&specs, |spec| self.row(spec, env));
        self.inventory.unreachable().into_iter().for_each(rlit_base::diag::note);
        Ok(if json { write_json(&rows, out) } else { write_text(&rows, out) }?)
    }
}
