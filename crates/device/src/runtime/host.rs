//! The host: programs run on this machine's CPU, with no device.

use super::{DeviceRuntime, Search};
use crate::card::Failure;
use crate::pin::OFFLOAD;
use crate::view::Device;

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
