//! The commands that the shell carries out itself, and that cannot be part of a pipeline.

mod remove;

use super::call::{self, Call};
use super::evidence::Site;
use super::log::Entry;
use super::redirect::{Route, Streams};
use super::watch::Watch;
use super::{Abort, Shell, getopt, paths};
use rlit_base::dialect::Dialect;
use rlit_os::{self as os, Pump, Resource};
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

/// Fills in the entry's status and output.
#[derive(Clone, Copy)]
pub struct Builtin(fn(&mut Shell, &Call<'_>, &mut Entry<'_>) -> Result<(), Abort>);

fn refuse<T>(message: impl Into<String>) -> Result<T, Abort> {
    Err(Abort::Error(message.into()))
}

impl Builtin {
    /// The builtin that `call` names, if it names one.
    pub fn of(call: &Call<'_>, in_pipeline: bool, dialect: Dialect) -> Result<Option<Builtin>, Abort> {
        let name = call.name();
        let builtin = Builtin(match name {
            ":" => |_, _, _| Ok(()),
            "cd" | "pushd" => change_folder,
            "popd" => pop_folder,
            "export" => export,
            "echo" if !in_pipeline => echo,
            "@echo" if dialect.since(18) => echo,
            "mkdir" => mkdir,
            "rm" => remove::rm,
            "ulimit" | "umask" if cfg!(windows) && dialect.since(22) => {
                return refuse(format!("'{name}' not supported on this system"));
            }
            "ulimit" if dialect.since(22) => ulimit,
            "umask" if dialect.since(22) => umask,
            _ => return Ok(None),
        });
        if call.env.is_some() {
            // The test did not write this `env`: `%{run} echo` means the program.
            if call.under_run {
                return Ok(None);
            }
            return refuse(format!("Error: 'env' cannot call '{name}'"));
        }
        if call.expects_crash {
            return refuse(format!("Error: 'not --crash' cannot call '{name}'"));
        }
        if in_pipeline {
            return refuse(format!("Unsupported: '{name}' cannot be part of a pipeline"));
        }
        Ok(Some(builtin))
    }
}

impl Shell {
    pub(super) fn run_builtin(&mut self, builtin: Builtin, call: &Call<'_>) -> Result<i32, Abort> {
        let mut entry = Entry::new(call.source, 0);
        builtin.0(self, call, &mut entry)?;
        entry.status = call.negate(entry.status);
        self.log.echo(&[&entry.stdout.text, &entry.stderr.text]);
        self.log.entry(&entry);
        if self.oversight.patterns.skips(&entry.stdout.text) {
            let search = self.oversight.search(Site::default(), &call.source.texts(), &self.options.cwd);
            let mut watch = Watch::new(&search);
            watch.feed(&entry.stdout.text);
            self.record(search.findings(0, vec![watch]))?;
        }
        Ok(entry.status)
    }

    /// `env` with no command, under a Python config. As in lit, the variables go to the log and nothing else runs.
    pub(super) fn run_bare_env_as_lit(&mut self, call: &Call<'_>, in_pipeline: bool) -> Result<i32, Abort> {
        if !self.options.dialect.since(20) {
            return refuse("Error: 'env' requires a subcommand");
        }
        if in_pipeline {
            rlit_base::diag::warn(format_args!(
                "{}: '{}' has no command, so lit does not run the rest of its pipeline, and neither does rlit; \
                 write 'printenv' to print the variables into a pipe",
                self.options.scratch.file_name().unwrap_or_default().display(),
                call.source.texts().join(" "),
            ));
        }
        let mut entry = Entry::new(call.source, 0);
        entry.stdout = call::list_variables(call.env.as_deref().unwrap_or(&self.options.env)).into_bytes().into();
        self.log.echo(&[&entry.stdout.text, &entry.stderr.text]);
        self.log.entry(&entry);
        Ok(0)
    }

    fn arguments(&self, call: &Call<'_>) -> Vec<OsString> {
        call.argv(&self.options.cwd).split_off(1)
    }
}

fn only_argument<'a, T>(call: &Call<'_>, mut args: impl Iterator<Item = &'a T>) -> Result<&'a T, Abort> {
    match (args.next(), args.next()) {
        (Some(only), None) => Ok(only),
        _ => refuse(format!("'{}' supports only one argument", call.name())),
    }
}

/// Never fails: the next program does, if there is no such folder.
fn change_folder(shell: &mut Shell, call: &Call<'_>, _: &mut Entry<'_>) -> Result<(), Abort> {
    let args = shell.arguments(call);
    let folder = paths::operand(only_argument(call, args.iter())?.as_ref(), &shell.options.cwd);
    let left = std::mem::replace(&mut shell.options.cwd, folder);
    if call.name() == "pushd" {
        shell.pushed_folders.push(left);
    }
    Ok(())
}

fn pop_folder(shell: &mut Shell, call: &Call<'_>, _: &mut Entry<'_>) -> Result<(), Abort> {
    if call.words.len() > 1 {
        return refuse("'popd' does not support arguments");
    }
    shell.options.cwd = shell.pushed_folders.pop().map_or_else(|| refuse("popd: directory stack empty"), Ok)?;
    Ok(())
}

fn export(shell: &mut Shell, call: &Call<'_>, _: &mut Entry<'_>) -> Result<(), Abort> {
    let setting = only_argument(call, call.words.iter().skip(1)).map_err(|abort| match shell.options.dialect {
        // Older versions of lit crash here.
        dialect if !dialect.since(22) => Abort::Broken(abort.to_string()),
        _ => abort,
    })?;
    let env = Arc::make_mut(&mut shell.options.env);
    call::apply_settings(env, [setting.text.as_str()].into_iter(), shell.options.dialect);
    Ok(())
}

fn echo(shell: &mut Shell, call: &Call<'_>, entry: &mut Entry<'_>) -> Result<(), Abort> {
    let streams = Streams::open(&call.source.redirections, shell)?;
    if streams.stdin.is_some() || !matches!(streams.stderr, Route::Log) {
        return refuse(format!("stdin and stderr redirects not supported for {}", call.name()));
    }
    let args = shell.arguments(call);
    let (flags, words) = args.split_at(args.iter().take_while(|it| *it == "-e" || *it == "-n").count());
    let has = |flag: &str| flags.iter().any(|given| given == flag);
    let render = |word: &OsString| match word.as_encoded_bytes() {
        bytes if has("-e") => unescape(bytes).map(String::into_bytes).ok_or_else(|| {
            Abort::Broken(format!("echo -e: '{}' holds an incomplete or invalid escape", word.display()))
        }),
        bytes => Ok(bytes.to_vec()),
    };
    let mut text = words.iter().map(render).collect::<Result<Vec<_>, _>>()?.join(&b' ');
    text.extend((!has("-n")).then_some(b'\n'));
    let Route::File(file) = &streams.stdout else {
        let mut kept = shell.log.block("stdout");
        kept.push(&text);
        entry.stdout = kept.finish();
        return Ok(());
    };
    let written = if streams.may_block {
        let mut pump = Pump::<io::Sink>::new(&shell.options.tree);
        os::set_nonblocking(file, true).and_then(|()| pump.stream(file).write_all(&text))
    } else {
        (&**file).write_all(&text)
    };
    written.map_err(|error| Abort::broken("echo cannot write its output", &error))
}

/// The escapes of a Python string. As in lit, each byte of `text` is taken for one character.
fn unescape(mut text: &[u8]) -> Option<String> {
    let mut done = String::new();
    while let Some(&byte) = text.split_off_first() {
        if byte != b'\\' {
            done.push(byte.into());
            continue;
        }
        let octal = text.iter().take(3).take_while(|it| matches!(it, b'0'..=b'7')).count();
        let letter = if octal > 0 { b'0' } else { *text.split_off_first()? };
        let (digits, radix) = match letter {
            b'0' => (octal, 8),
            b'x' => (2, 16),
            b'u' => (4, 16),
            b'U' => (8, 16),
            b'N' => return None,
            b'\n' => continue,
            _ => {
                match b"\\'\"abfnrtv".iter().position(|known| *known == letter) {
                    Some(index) => done.push(b"\\'\"\x07\x08\x0c\n\r\t\x0b"[index].into()),
                    None => done.extend(['\\', letter.into()]),
                }
                continue;
            }
        };
        let add_digit = |code: u32, digit: &u8| Some(code * radix + char::from(*digit).to_digit(radix)?);
        done.push(char::from_u32(text.split_off(..digits)?.iter().try_fold(0, add_digit)?)?);
    }
    Some(done)
}

fn file_operands(call: &Call<'_>, args: &[OsString], letters: &str) -> Result<getopt::Parsed, Abort> {
    match getopt::parse(args, letters, None) {
        Err(cause) => refuse(format!("Unsupported: '{}':  {cause}", call.name())),
        Ok(parsed) if parsed.operands.is_empty() => refuse(format!("Error: '{}' is missing an operand", call.name())),
        Ok(parsed) => Ok(parsed),
    }
}

/// Notes a failure that leaves the other operands to be done.
fn complain(call: &Call<'_>, entry: &mut Entry<'_>, path: &Path, error: &io::Error) -> Result<(), Abort> {
    let what = format!("'{}' command failed, {}", call.name(), path.display());
    if os::is_exhaustion(error) {
        return Err(Abort::broken(what, error));
    }
    entry.fail(&format!("Error: {what}: {error}\n"));
    Ok(())
}

fn mkdir(shell: &mut Shell, call: &Call<'_>, entry: &mut Entry<'_>) -> Result<(), Abort> {
    let args = shell.arguments(call);
    let parsed = file_operands(call, &args, "p")?;
    for operand in &parsed.operands {
        let path = paths::operand(operand, &shell.options.cwd);
        if parsed.has('p') {
            fs::create_dir_all(&path)
                .map_err(|error| Abort::broken(format_args!("mkdir -p cannot make {}", path.display()), &error))?;
        } else if let Err(error) = fs::create_dir(&path)
            && !path.is_dir()
        {
            complain(call, entry, &path, &error)?;
        }
    }
    Ok(())
}

fn umask(shell: &mut Shell, call: &Call<'_>, _: &mut Entry<'_>) -> Result<(), Abort> {
    let text = &only_argument(call, call.words.iter().skip(1))?.text;
    let mask = u32::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8);
    shell.limits.umask = Some(mask.or_else(|_| refuse(format!("Error: 'umask': '{text}' is not an octal number")))?);
    Ok(())
}

fn ulimit(shell: &mut Shell, call: &Call<'_>, _: &mut Entry<'_>) -> Result<(), Abort> {
    if call.words.len() != 3 {
        return refuse("'ulimit' requires two arguments");
    }
    let (resource, unit) = match call.words[1].text.as_str() {
        "-v" => (Resource::AddressSpace, 1024),
        "-s" => (Resource::Stack, 1024),
        "-n" => (Resource::OpenFiles, 1),
        "-f" => (Resource::FileSize, 1),
        other => return refuse(format!("'ulimit' does not support option: {other}")),
    };
    let text = &call.words[2].text;
    let value = match text.parse::<u64>() {
        Ok(number) => Some(number.saturating_mul(unit)),
        Err(_) if text == "unlimited" || text == "-1" => None,
        Err(_) => return refuse(format!("Error: 'ulimit': '{text}' is not a number")),
    };
    shell.limits.resources.insert(resource, value);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::unescape;

    #[test]
    fn escapes_are_pythons() {
        assert_eq!(unescape(br"a\tb\x41\101\0\u00e9\q\\").unwrap(), "a\tbAA\0é\\q\\");
        assert_eq!(unescape("é".as_bytes()).unwrap(), "Ã©");
        for bad in [r"\", r"\x4", r"\xzz", r"\ud800", r"\Uffffffff"] {
            assert_eq!(unescape(bad.as_bytes()), None, "{bad}");
        }
    }
}
