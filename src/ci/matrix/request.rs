//! What the command line asks of a matrix.

pub struct Request {
    /// For every job.
    pub options: Vec<String>,
    pub paths: Vec<String>,
    /// `--backend`.
    pub backends: Vec<String>,
    /// `--arch`, which stands in for the declared archs.
    pub archs: Vec<String>,
    /// At most this many shards for each kind of machine.
    pub shards: u32,
    /// Passed on to the jobs that use a device.
    pub require_device: bool,
    pub build_only: bool,
    /// The `--archive` that `options` name under `--mode build-only`.
    pub archive: Option<String>,
    /// `--two-stage`.
    pub two_stage: bool,
    /// `options` name a `--timings` file.
    pub has_timings: bool,
}
