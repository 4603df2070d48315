//! `--generate`: documents made from the flag table and the config's types.

use super::flags::Flags;
use super::values::Document;
use clap::CommandFactory;
use clap_complete::Shell;

pub fn text(document: Document) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let mut complete = |shell| clap_complete::generate(shell, &mut Flags::command(), "rlit", &mut bytes);
    match document {
        Document::Schema => return Ok(crate::config::schema()),
        Document::Cmake => return Ok(include_str!("../../cmake/Rlit.cmake").to_owned()),
        Document::Man => clap_mangen::Man::new(super::help::by_task()).render(&mut bytes)?,
        Document::Bash => complete(Shell::Bash),
        Document::Zsh => complete(Shell::Zsh),
        Document::Fish => complete(Shell::Fish),
        Document::Powershell => complete(Shell::PowerShell),
    }
    Ok(String::from_utf8(bytes)?)
}
