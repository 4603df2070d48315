//! Every feature that some machine could have, by which `--lint` judges the conditions of rules.

use super::features::{self, EXCLUSIVE, NO_DEVICE};
use crate::config::Config;
use rlit_base::text::nearest;
use rlit_device::Vendor;
use rlit_script::{Atom, Quantity};
use std::collections::BTreeSet;

/// The archs that LLVM and CUDA compile for, and that a device can therefore report.
const ARCHS: &str = "gfx600 gfx601 gfx602 gfx700 gfx701 gfx702 gfx703 gfx704 gfx705 gfx801 gfx802 gfx803 gfx805 gfx810 \
    gfx900 gfx902 gfx904 gfx906 gfx908 gfx909 gfx90a gfx90c gfx940 gfx941 gfx942 gfx950 gfx1010 gfx1011 gfx1012 gfx1013 \
    gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 \
    gfx1153 gfx1200 gfx1201 gfx1250 gfx1251 gfx9-generic gfx9-4-generic gfx10-1-generic gfx10-3-generic gfx11-generic \
    gfx12-generic amdgcnspirv sm_35 sm_37 sm_50 sm_52 sm_53 sm_60 sm_61 sm_62 sm_70 sm_72 sm_75 sm_80 sm_86 sm_87 sm_88 \
    sm_89 sm_90 sm_100 sm_101 sm_103 sm_110 sm_120 sm_121 spir64 x86_64 aarch64 powerpc64 riscv64";

const VENDORS: [Vendor; 8] = {
    use Vendor::*;
    [Amd, Nvidia, Intel, Apple, Qualcomm, Arm, Llvm, Unknown]
};

/// How the features start that have too many forms to list: Intel's GPUs, and what lit's own helpers say of a system.
const OPEN_FAMILIES: [&str; 4] = ["arch-intel_gpu_", "system-", "target=", "host="];

pub struct Vocabulary {
    names: BTreeSet<String>,
    triples: BTreeSet<String>,
}

impl Vocabulary {
    /// What rlit itself defines. `archs` are those of `--arch`.
    pub fn new(archs: &[String]) -> Vocabulary {
        let mut known = Vocabulary { names: BTreeSet::new(), triples: BTreeSet::new() };
        known.add_config(&Config::default());
        known.add(["true", "false", NO_DEVICE, EXCLUSIVE]);
        known.add(VENDORS.map(|vendor| format!("vendor-{}", vendor.name())));
        known.add_archs(ARCHS.split_whitespace().chain(archs.iter().map(String::as_str)));
        known
    }

    pub fn add(&mut self, names: impl IntoIterator<Item = impl Into<String>>) {
        self.names.extend(names.into_iter().map(Into::into));
    }

    pub fn add_config(&mut self, config: &Config) {
        self.add(config.features.iter().chain(&config.absent_features).chain(config.probes.keys()));
        self.add(features::target_words(config));
        self.add_archs(config.backends.iter().flat_map(|spec| &spec.archs).map(String::as_str));
        self.triples.extend(config.target_triple.clone());
    }

    fn add_archs<'a>(&mut self, archs: impl Iterator<Item = &'a str>) {
        self.add(archs.map(|arch| format!("arch-{}", arch.split(':').next().unwrap_or(arch))));
    }

    /// What is wrong with the atom, if no machine could have it.
    pub fn fault(&self, atom: &Atom) -> Option<String> {
        let text = &*atom.text;
        // `arch-gfx90a-xnack-on` and `arch-sm_90a` are forms of an arch.
        let bare = ["-xnack-", "-sramecc-"].iter().filter_map(|mode| Some(text.split_once(mode)?.0)).min();
        let bare = bare.or(text.strip_suffix(['a', 'f']).filter(|_| text.starts_with("arch-sm_")));
        let is_real = atom.comparison().is_some()
            || atom.is_among(&self.names)
            || bare.is_some_and(|bare| self.names.contains(bare))
            || OPEN_FAMILIES.iter().any(|start| text.starts_with(start))
            || self.triples.iter().any(|triple| triple.contains(text));
        (!is_real).then(|| {
            let hint = self.meant(text).map(|meant| format!("; did you mean '{meant}'?")).unwrap_or_default();
            format!("nothing defines the feature '{text}'{hint}")
        })
    }

    fn meant(&self, text: &str) -> Option<String> {
        let plain = text.to_lowercase();
        let mut prefixed = ["arch-", "vendor-"].into_iter().map(|family| format!("{family}{plain}"));
        let stem = plain.split('=').next().unwrap_or_default();
        (prefixed.find(|name| self.names.contains(name)))
            .or_else(|| nearest(stem, Quantity::ALL.map(Quantity::name), 1).map(|name| format!("{name}>=N")))
            .or_else(|| {
                nearest(&plain, self.names.iter().map(String::as_str), plain.len().min(8) / 4).map(str::to_owned)
            })
    }
}
