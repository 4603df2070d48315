//! Probes, pinning, targets and toolchains.
