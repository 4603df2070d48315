//! DPC++'s devices, from the output of `sycl-ls`, and the selector variables of its old and new releases.

use crate::card::{Card, Failure};
use crate::child;
use crate::emulator::Emulator;
use crate::names::{Kind, Vendor};
use crate::pin::{self, Pin, Value};
use crate::system::{self, variable};
use regex::Regex;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

/// One line of `sycl-ls`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// `opencl`, `level_zero`, `cuda`, `hip`.
    pub backend: String,
    pub kind: Kind,
    /// The device's number within its backend.
    pub index: u32,
    /// How many of the backend's devices with this name come before it.
    pub rank: usize,
    pub name: String,
    /// All that follows the tags.
    description: String,
    /// `[hip:gpu:0]` rather than `[hip:gpu][hip:0]`.
    old_form: bool,
}

impl Entry {
    /// Whether kernels are compiled for the card ahead of time, rather than from portable code when a program starts.
    pub fn is_native(&self) -> bool {
        ["hip", "cuda"].contains(&self.backend.as_str())
    }

    fn vendor(&self) -> Vendor {
        match self.backend.as_str() {
            "hip" => Vendor::Amd,
            "cuda" => Vendor::Nvidia,
            "level_zero" => Vendor::Intel,
            _ => Vendor::mentioned_in(&self.description),
        }
    }

    /// What the line alone says of the device.
    pub fn card(&self) -> Card {
        static ARCH: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(gfx[0-9a-f]+)| ([0-9]+)\.([0-9]) \[CUDA").unwrap());
        let arch = ARCH.captures(&self.description).map(|found| match found.get(1) {
            Some(amd) => amd.as_str().to_owned(),
            None => format!("sm_{}{}", &found[2], &found[3]),
        });
        Card { kind: self.kind, name: self.name.clone(), vendor: self.vendor(), arch, ..Card::default() }
    }
}

fn backend_name(name: &str) -> String {
    name.trim().to_lowercase().trim_start_matches("ext_oneapi_").to_owned()
}

/// The device in `platform, device version [driver]`. Old releases leave it empty.
fn device_name(description: &str) -> String {
    static TAIL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(^| +)(OpenCL [0-9].*|(gfx[0-9a-f]+[^ ]*|[0-9]+(\.[0-9]+)+)? *\[[^\[]*)$").unwrap()
    });
    let (platform, device) = description.split_once(", ").unwrap_or(("", description));
    let name = TAIL.replace(device, "");
    let name = if name.trim().is_empty() { platform } else { &name };
    name.trim().replace(char::is_control, " ")
}

/// The CPUs and GPUs in the output of any release of `sycl-ls`.
pub fn parse(output: &str) -> Vec<Entry> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\s*\[(?-u:(\w+):(\w+)(?::(\d+))?\](?:\[\w+:(\d+)\])?)\s*(.*?)\s*$").unwrap());
    let mut counts: HashMap<String, u32> = HashMap::new();
    let mut ranks: HashMap<(String, String), usize> = HashMap::new();
    let mut entries = Vec::new();
    for found in output.lines().filter_map(|line| LINE.captures(line)) {
        let backend = backend_name(&found[1]);
        let count = counts.entry(backend.clone()).or_default();
        let given = found.get(3).or(found.get(4)).and_then(|n| n.as_str().parse().ok());
        let index = given.unwrap_or(*count);
        *count += 1;
        let kind = match &found[2] {
            "gpu" => Kind::Gpu,
            "cpu" => Kind::Cpu,
            _ => continue,
        };
        let name = device_name(&found[5]);
        let rank = ranks.entry((backend.clone(), name.clone())).or_default();
        entries.push(Entry {
            backend,
            kind,
            index,
            rank: *rank,
            name,
            description: found[5].to_owned(),
            old_form: found.get(3).is_some(),
        });
        *rank += 1;
    }
    entries
}

/// Whether `ONEAPI_DEVICE_SELECTOR` with this value lets the device through.
fn selector_admits(selector: &str, entry: &Entry) -> bool {
    let matches = |term: &str| {
        let (backend, devices) = term.split_once(':').unwrap_or((term, "*"));
        let device = |text: &str| {
            let root = text.trim().split('.').next().unwrap_or_default();
            root == "*" || root == entry.kind.name() || root.parse() == Ok(entry.index)
        };
        ["*", &entry.backend].contains(&backend_name(backend).as_str()) && devices.split(',').any(device)
    };
    let selector = selector.to_lowercase();
    let terms = selector.split(';').map(str::trim).filter(|term| !term.is_empty());
    let (refusing, admitting): (Vec<_>, Vec<_>) = terms.partition(|term| term.starts_with('!'));
    (admitting.is_empty() || admitting.into_iter().any(matches))
        && !refusing.into_iter().any(|term| matches(&term[1..]))
}

/// The same for `SYCL_DEVICE_FILTER`, in whose `backend:type:index` every part is optional.
fn filter_admits(filter: &str, entry: &Entry) -> bool {
    let index = entry.index.to_string();
    let names = ["*", "", &entry.backend, entry.kind.name(), &index];
    let matches = |triple: &str| triple.split(':').all(|part| names.contains(&backend_name(part).as_str()));
    filter.split(',').any(matches)
}

/// Drops OpenCL's view of cards that their vendor's own backend lists too.
fn without_doubles(mut entries: Vec<Entry>) -> Vec<Entry> {
    let own_gpu = |entry: &&Entry| entry.kind == Kind::Gpu && entry.backend != "opencl";
    let covered: Vec<_> = entries.iter().filter(own_gpu).map(Entry::vendor).collect();
    entries.retain(|entry| entry.kind == Kind::Cpu || entry.backend != "opencl" || !covered.contains(&entry.vendor()));
    entries
}

pub struct Listing {
    pub visible: Vec<Entry>,
    /// The runtime knows only `SYCL_DEVICE_FILTER`. Both cannot be set: releases that know both refuse that.
    old_runtime: bool,
}

impl Listing {
    /// Adds the selector for `entry`. If the vendor's variables have `narrowed` the cards, its index no longer holds.
    pub fn select(&self, pin: Pin, entry: &Entry, narrowed: bool) -> Pin {
        let Entry { backend, index, .. } = entry;
        let kind = entry.kind.name();
        let name = if self.old_runtime { pin::OLD_SYCL } else { pin::SYCL };
        match (narrowed, self.old_runtime) {
            (true, _) => pin.whole(name, format!("{backend}:{kind}")),
            (false, true) => pin.with(name, Value::Item(format!("{backend}:{kind}:{index}"))),
            (false, false) => pin.with(name, Value::Item(format!("{backend}:{index}"))),
        }
    }
}

/// The devices that the user's selectors leave.
pub fn list(lister: &Path, emulator: Option<&Emulator>) -> Result<Listing, Failure> {
    // Under a selector the true indices are not printed, so it is taken away here and applied afterwards.
    let (argv, mut env) = child::start(lister, emulator);
    env.remove(OsStr::new(pin::SYCL));
    env.remove(OsStr::new(pin::OLD_SYCL));
    let captured = child::query("sycl-ls", &argv, &env)?;
    let mut entries = parse(&String::from_utf8_lossy(&captured.stdout));
    if captured.status != 0 {
        return Err(child::breakdown("sycl-ls", &captured));
    }
    let old_runtime = entries.iter().any(|entry| entry.old_form) && {
        // The releases between print the old form but obey the new variable, and say so when it is set.
        env.insert(pin::SYCL.into(), "*:*".into());
        let again = child::query("sycl-ls", &argv, &env)?;
        !String::from_utf8_lossy(&[again.stdout, again.stderr].concat()).contains(pin::SYCL)
    };
    if let Some(selector) = variable(pin::SYCL) {
        entries.retain(|entry| selector_admits(&selector, entry));
    }
    if let Some(filter) = variable(pin::OLD_SYCL) {
        entries.retain(|entry| !entry.old_form || filter_admits(&filter, entry));
    }
    if entries.is_empty() {
        return Err(Failure::Absent(match system::settings(&[pin::SYCL, pin::OLD_SYCL]).as_str() {
            "" => "sycl-ls lists no device".into(),
            hidden => format!("sycl-ls lists no device with {hidden}"),
        }));
    }
    Ok(Listing { visible: without_doubles(entries), old_runtime })
}

/// Puts any text through everything that reads `sycl-ls` output or a selector.
#[cfg(any(test, fuzzing))]
pub fn exercise(text: &str) {
    let selector = text.lines().last().unwrap_or_default();
    for entry in without_doubles(parse(text)) {
        assert!(!entry.card().name.contains(char::is_control));
        assert!(selector_admits("*:*", &entry) && !selector_admits("!*:*", &entry));
        let _ = (selector_admits(selector, &entry), filter_admits(selector, &entry));
    }
}

#[cfg(test)]
mod tests;
