//! The command line: flags to resolved options, and one function per mode.

mod ci;
mod output;

use std::process::ExitCode;

pub fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let tool = || match &args[..] {
        [flag, name, rest @ ..] if flag == "--tool" => crate::shell::run_tool(name.to_str()?, rest),
        _ => None,
    };
    let status = crate::device::child_main(&args)
        .or_else(|| crate::backend::child_main(&args))
        .or_else(tool);
    ExitCode::from(status.unwrap_or(2) as u8)
}
