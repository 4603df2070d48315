//! The entry points of the targets in `fuzz/`: any bytes must give an answer or an error, never a panic.

use rlit_base::dialect::Dialect;
use rlit_script::{Expander, Expr, Paths, Script, Substitution, Substitutions, near_miss};
use rlit_shell as shell;

/// The first line is a regex substitution's key and the second its template; the whole is a test.
pub fn directives(data: &[u8]) {
    let data = &rlit_base::text::without_bom(data);
    near_miss::thorough(data);
    let Ok(script) = Script::parse(data, Dialect::Toml, None) else {
        return;
    };
    let text = String::from_utf8_lossy(data);
    let mut lines = text.lines().map(|line| line.chars().take(24).collect::<String>());
    let (key, value) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let expander = Expander {
        table: &Substitutions::new(vec![Substitution { key, regex: true, value, captures: true }]),
        paths: &Paths { source: "/a b/it's.c".into(), scratch: "/out/x".into(), forward_slashes: false },
        dialect: Dialect::Toml,
        recursion_limit: data.len().is_multiple_of(2).then_some(1),
        gpu_mem_unit: None,
        target: None,
        decide: &|expr| expr.evaluate(&|atom| Some(atom.matches("a"))),
    };
    let _ = expander.expand(&[], &script);
}

pub fn expressions(data: &[u8]) {
    if let Ok(expr) = Expr::parse(&String::from_utf8_lossy(data), None) {
        assert!(expr.evaluate(&|atom| Some(atom.matches("a"))).is_some());
    }
}

pub fn shell(data: &[u8]) {
    let command = shell::Command { origin: String::new(), text: String::from_utf8_lossy(data).into_owned() };
    let _ = shell::check_syntax(&command, Dialect::Toml);
}

pub fn check_file(data: &[u8]) {
    rlit_filecheck::fuzz(data);
}

pub fn device_filter(data: &[u8]) {
    let _ = String::from_utf8_lossy(data).parse::<rlit_device::Filter>();
}

pub fn sycl_ls(data: &[u8]) {
    rlit_device::exercise_sycl_ls(&String::from_utf8_lossy(data));
}
