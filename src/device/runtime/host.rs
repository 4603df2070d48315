//! The host: programs run on this machine's CPU, with no device.

use super::{DeviceRuntime, Search};
use crate::device::card::Failure;
use crate::device::pin::OFFLOAD;
use crate::device::view::Device;

pub struct Host;

impl DeviceRuntime for Host {
    fn devices(&self, _: &Search) -> Result<Vec<Device>, Failure> {
        Err(Failure::Absent("the host has no devices".into()))
    }

    /// A program that was built with OpenMP offload then runs its target regions on the CPU.
    fn hiding(&self) -> &'static [(&'static str, &'static str)] {
        &[(OFFLOAD, "DISABLED")]
    }
}
