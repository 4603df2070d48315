//! Runs one shard of a GoogleTest program.

use super::execute::Whole;
use crate::discover::gtest::Shard;
use crate::outcome::Attempt;

pub fn run(shard: &Shard, whole: &Whole<'_>) -> Attempt {
    todo!()
}
