//! The fake HIP runtime, built on first use.
