//! Adds facts to attempts on their way from a format to the run loop.

use super::{Execution, Observer, Progress};
use rlit_device::Device;
use rlit_verdict::Attempt;
use std::sync::Arc;

/// Passes everything on to `inner`, an observer or an execution, once `amend` has seen each attempt.
/// `amend` is told the attempt's member, or `None` for a failure that is no member's.
pub struct Amending<T, F> {
    inner: T,
    amend: F,
}

impl<T, F: Fn(Option<usize>, &mut Attempt)> Amending<T, F> {
    pub fn new(inner: T, amend: F) -> Self {
        Amending { inner, amend }
    }
}

impl<F: Fn(Option<usize>, &mut Attempt)> Observer for Amending<&mut (dyn Observer + '_), F> {
    fn began(&mut self, member: usize) {
        self.inner.began(member);
    }

    fn ended(&mut self, member: usize, mut attempt: Attempt) {
        (self.amend)(Some(member), &mut attempt);
        self.inner.ended(member, attempt);
    }

    fn failed_outside(&mut self, path: &str, mut attempt: Attempt) {
        (self.amend)(None, &mut attempt);
        self.inner.failed_outside(path, attempt);
    }
}

impl<F: Fn(Option<usize>, &mut Attempt) + Send> Execution for Amending<Box<dyn Execution + '_>, F> {
    fn advance(&mut self, devices: &[Arc<Device>], observer: &mut dyn Observer) -> Progress {
        self.inner.advance(devices, &mut Amending::new(observer, &self.amend))
    }

    fn into_log(self: Box<Self>) -> Vec<u8> {
        self.inner.into_log()
    }
}
