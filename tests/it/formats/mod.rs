//! Every flag and every key of a rule, against every test format.

pub mod suites;
