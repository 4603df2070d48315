//! Builds `program.cpp`, starts it, and exchanges lines with it.

use crate::backend::target::Target;
use rlit_os::{self as os, Env, Tree};
use std::ffi::OsString;
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

const BUILD_LIMIT: Duration = Duration::from_secs(300);
const ANSWER_LIMIT: Duration = Duration::from_secs(60);

/// The built program, which is deleted with the value.
pub struct Program {
    pub compiler: PathBuf,
    file: PathBuf,
    _folder: tempfile::TempDir,
}

/// Builds with the target's compiler and flags. Flags that hold a substitution belong to a test, and are left out.
pub fn build(target: &Target, env: &Env) -> Result<Program, String> {
    let setup = target.setup();
    let toolchain = setup.toolchain().map_err(String::clone)?;
    let source = setup.model.check_program_name().ok_or("the backend has no program to check with")?;
    let folder = tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
    std::fs::write(folder.path().join(source), include_str!("program.cpp"))
        .map_err(|error| format!("cannot write {source}: {error}"))?;
    let file = folder.path().join(format!("check{}", std::env::consts::EXE_SUFFIX));

    let flags = setup.model.flags(toolchain, &target.arch, source);
    let plain = |flag: &&String| !flag.contains('%');
    let mut argv = vec![OsString::from(&toolchain.cxx)];
    argv.extend(
        toolchain.arguments.iter().chain(&flags.before).chain(setup.spec.flags.iter().filter(plain)).map(Into::into),
    );
    argv.push(folder.path().join(source).into());
    argv.extend(flags.after.iter().chain(setup.spec.link_flags.iter().filter(plain)).map(Into::into));
    argv.extend(["-o".into(), file.clone().into()]);
    let compiler = toolchain.cxx.clone();
    let built = os::run_with_limit(&argv, env, None, BUILD_LIMIT, 4096);
    let built = built.map_err(|error| format!("{} failed: {error}", compiler.display()))?;
    if built.status != 0 {
        let said = String::from_utf8_lossy(&[built.stdout, built.stderr].concat()).into_owned();
        return Err(format!("{} exited with status {}\n{}", compiler.display(), built.status, said.trim_end()));
    }
    Ok(Program { compiler, file, _folder: folder })
}

/// The running program, which is ended with the value.
pub struct Process {
    tree: Tree,
    input: PipeWriter,
    output: BufReader<PipeReader>,
}

impl Process {
    pub fn start(program: &Program, env: &Env) -> Result<Process, String> {
        let tree = Tree::default();
        tree.set_time_limit(Some(ANSWER_LIMIT));
        let pipes = tree.converse(&[program.file.clone().into()], env, None);
        let pipes = pipes.map_err(|error| format!("the program could not be started: {error}"))?;
        Ok(Process { tree, input: pipes.input, output: BufReader::new(pipes.output) })
    }

    /// The program's next answer. Whatever else the runtime prints is skipped.
    pub fn answer(&mut self) -> Result<String, String> {
        let lines = (&mut self.output).split(b'\n').map_while(Result::ok);
        let mut answers = lines
            .filter_map(|line| Some(String::from_utf8_lossy(line.strip_prefix(b"rlit-check ")?).trim().to_owned()));
        answers.next().ok_or_else(|| match self.tree.stopped() {
            Some(_) => format!("the program gave no answer in {} s", ANSWER_LIMIT.as_secs()),
            None => "the program ended without an answer".into(),
        })
    }

    pub fn ask(&mut self, command: &str) -> Result<String, String> {
        self.tree.set_time_limit(Some(ANSWER_LIMIT));
        // If the program has ended, the lack of an answer says so.
        let _ = writeln!(self.input, "{command}");
        self.answer()
    }

    pub fn has_pid(&self, pid: u32) -> bool {
        self.tree.owns(pid)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.tree.cancel();
        self.tree.end();
    }
}
