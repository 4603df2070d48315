//! Continuous integration: matrices, shards, archives, guards, merging and Slurm.
