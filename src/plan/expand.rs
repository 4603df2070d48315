//! What turns the substitutions in a command into text, for one folder and one target.

use crate::backend::Target;
use crate::config::Folder;
use rlit_script::{Expander, Expr, Paths, TargetValues};
use std::cell::OnceCell;

/// A target's substitutions for one source file.
pub struct Values<'a> {
    target: &'a Target,
    file_name: &'a str,
    compilers: OnceCell<Result<crate::backend::Compilers, String>>,
}

impl<'a> Values<'a> {
    pub fn new(target: &'a Target, file_name: &'a str) -> Values<'a> {
        Values { target, file_name, compilers: OnceCell::new() }
    }

    /// Why there is no toolchain, if a line has asked for it.
    pub fn missing_toolchain(self) -> Option<String> {
        self.compilers.into_inner()?.err()
    }
}

impl TargetValues for Values<'_> {
    fn value(&self, name: &str) -> String {
        match name {
            "arch" => self.target.arch.clone(),
            "backend" => self.target.backend.to_string(),
            "run" => String::new(),
            _ => match (self.compilers.get_or_init(|| self.target.compilers(self.file_name)), name) {
                (Ok(compilers), "build") => compilers.build.clone(),
                (Ok(compilers), "cc") => compilers.cc.clone(),
                (Ok(compilers), _) => compilers.cxx.clone(),
                (Err(_), _) => format!("no-{}-toolchain", self.target.backend),
            },
        }
    }
}

pub fn expander<'a>(
    folder: &'a Folder,
    paths: &'a Paths,
    target: Option<&'a dyn TargetValues>,
    decide: &'a dyn Fn(Expr) -> Option<bool>,
) -> Expander<'a> {
    let config = &folder.config;
    Expander {
        table: &config.substitutions,
        paths,
        dialect: folder.suite.dialect,
        recursion_limit: config.recursion_limit,
        gpu_mem_unit: config.gpu_mem_unit,
        target,
        decide,
    }
}
