//! `--time-tests`: the slowest tests and a histogram of all, laid out as lit does.

use super::console;
use crate::report::{markup, view};
use rlit_verdict::TestResult;
use std::fmt::Write;

const BAR_WIDTH: usize = 40;
const FEWEST_ROWS: f64 = 11.0;

pub fn print(results: &[TestResult], slowest: usize) {
    let timed = |result: &&TestResult| !result.last.elapsed.is_zero();
    let mut timed: Vec<_> = results.iter().filter(timed).collect();
    if timed.is_empty() {
        return;
    }
    timed.sort_by(|a, b| {
        let longer = b.last.elapsed.cmp(&a.last.elapsed);
        longer.then_with(|| view::compare_names(&b.name, &a.name))
    });
    let seconds: Vec<_> = timed.iter().map(|test| test.last.elapsed.as_secs_f64()).collect();
    let (total, listed) = (timed.len(), slowest.min(timed.len()));
    console::write(&format!("Slowest Tests ({listed} of {total}):\n{}\n", rule()));
    for (result, seconds) in timed.iter().zip(&seconds).take(listed) {
        console::write(&format!("{seconds:.2}s: {}\n", markup::name(&result.name)));
    }
    console::write(&table(&seconds));
}

fn rule() -> String {
    "-".repeat(74)
}

/// `seconds` are positive, the longest first.
fn table(seconds: &[f64]) -> String {
    let (total, longest) = (seconds.len(), seconds[0]);
    let magnitude = longest.log10().ceil() as i32;
    let step = round_step(longest, magnitude);
    let mut rows = vec![0usize; (longest / step).ceil() as usize];
    for time in seconds {
        let row = (rows.len() as f64 * time / longest) as usize;
        let last = rows.len() - 1;
        rows[row.min(last)] += 1;
    }

    let decimals = (3 - magnitude).max(0) as usize;
    let width = if decimals > 0 { 4 } else { magnitude as usize };
    let digits = (total as f64).log10().ceil() as usize;
    let rule = rule();
    let mut text = format!(
        "\nTest Times ({total}):\n{rule}\n[{:^range$}] :: [{:^BAR_WIDTH$}] :: [{:^count$}]\n{rule}\n",
        "Range",
        "Percentage",
        "Count",
        range = 2 * width + 5,
        count = 2 * digits + 1,
    );
    for (row, &tests) in rows.iter().enumerate().rev() {
        let (from, to) = (row as f64 * step, (row + 1) as f64 * step);
        let bar = "*".repeat(BAR_WIDTH * tests / total);
        let _ = writeln!(
            text,
            "[{from:width$.decimals$}s,{to:width$.decimals$}s) :: [{bar:BAR_WIDTH$}] :: [{tests:digits$}/{total:digits$}]"
        );
    }
    text + &rule + "\n"
}

/// The largest of 1, 2 or 5 times a power of ten that gives enough rows.
fn round_step(longest: f64, magnitude: i32) -> f64 {
    let powers = (magnitude - 3..magnitude).rev().map(|n| 10f64.powi(n));
    powers
        .flat_map(|power| [5.0 * power, 2.0 * power, power])
        .find(|step| (longest / step).ceil() >= FEWEST_ROWS)
        .unwrap_or(longest)
}
