//! Takes a traced program from its first instruction to `main`, and refuses it if anything on the way could differ
//! between commands.
//!
//! System calls are judged in `calls`. What a program can learn without one is made to fault: the arguments, the
//! variables that are per command, the vDSO's clocks and the processor's cycle counter. `twin` finds the rest.

use super::calls::{Facts, Judge};
use super::files::Files;
use super::layout::{ARGUMENTS, Layout, REGION_SIZE, SOCKET};
use super::program::Library;
use super::tracee::{PAGE, Registers, SYSCALL_INSTRUCTION, Stop, Tracee};
use super::{stub, twin};
use crate::key::{Key, is_per_command};
use crate::{Refusal, never};
use libc::{PROT_EXEC, PROT_NONE, PROT_READ, PROT_WRITE, SYS_mprotect, SYS_prctl};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

const BREAKPOINT: [u8; 1] = [0xcc];
const RDTSC: [u8; 2] = [0x0f, 0x31];

/// A program that is stopped at the first instruction of `main`.
pub struct AtMain {
    pub layout: Layout,
    pub facts: Facts,
    pub libc: Range<u64>,
    /// The CPU time that it would have taken to get there untraced.
    pub cost: Duration,
}

/// `compares`: also run the constructors in a twin, and compare the two.
pub fn run_to_main(tracee: &mut Tracee, key: &Key, files: &mut Files, compares: bool) -> Result<AtMain, Refusal> {
    let exec_time = tracee.cpu_time()?;
    let (layout, loader) = prepare(tracee, key)?;
    let stop_cost = cost_of_a_stop(tracee, &layout)?;
    let began = (tracee.cpu_time()?, tracee.stops);

    let (facts, malloc_key) = (Facts::default(), fastrand::u64(..));
    let mut judge = Judge { facts, loader: loader.range.clone(), libc: 0..0, malloc_key, is_twin: false };
    // The loader tells debuggers when it begins to load libraries, and when it has loaded them all.
    let notice = loader.function("_dl_debug_state")?;
    run_to(tracee, notice, &layout, &mut judge, Some(files))?;
    tracee.step()?;
    run_to(tracee, notice, &layout, &mut judge, Some(files))?;
    let loading = (tracee.cpu_time()? - began.0).saturating_sub(stop_cost * (tracee.stops - began.1));
    let is_libc = |name: &str| name.ends_with("/libc.so.6") || name.contains("/libc-2.");
    let libc = Library::find(&tracee.mappings()?, |mapping| is_libc(&mapping.name))?;
    let start_main = libc.function("__libc_start_main")?;
    judge.libc = libc.range.clone();
    if judge.facts.thread_id == 0 || judge.facts.robust_list[0] == 0 {
        return never("its C library starts in an unknown way");
    }

    // Only now, since glibc 2.41 and later call into the vDSO as they start.
    protect(tracee, layout.syscall(), &layout.vdso, PROT_READ)?;
    let twin = compares.then(|| twin::Twin::of(tracee, &layout, &judge)).transpose()?;
    let began = (tracee.cpu_time()?, tracee.stops);
    construct(tracee, start_main, &layout, &mut judge)?;
    let constructing = (tracee.cpu_time()? - began.0).saturating_sub(stop_cost * (tracee.stops - began.1));
    let cost = exec_time + loading + constructing;
    let at_main = tracee.registers()?;
    if (at_main.rdi as u32, at_main.rsi, at_main.rdx) != (ARGUMENTS as u32, layout.argv, layout.envp())
        || tracee.words(layout.envp(), layout.environment.len())? != layout.environment
    {
        return never("its start-up changes the environment");
    }
    if let Some(mut twin) = twin {
        construct(&mut twin.tracee, start_main, &layout, &mut twin.judge)?;
        twin.compare(tracee, &layout)?;
    }

    let at = layout.syscall();
    tracee.call(at, SYS_prctl, &[libc::PR_SET_TSC as u64, libc::PR_TSC_ENABLE as u64])?;
    protect(tracee, at, &layout.vdso, PROT_READ | PROT_EXEC)?;
    tracee.call(at, libc::SYS_munmap, &[layout.guarded.start, layout.guarded.end - layout.guarded.start])?;
    Ok(AtMain { layout, facts: judge.facts, libc: libc.range, cost })
}

/// Runs the constructors: first the libraries', and then the program's own.
fn construct(tracee: &mut Tracee, start_main: u64, layout: &Layout, judge: &mut Judge) -> Result<(), Refusal> {
    let registers = run_to(tracee, start_main, layout, judge, None)?;
    if judge.is_twin {
        tracee.set_registers(&Registers { rsi: 1, ..registers })?;
    }
    run_to(tracee, registers.rdi, layout, judge, None).map(drop)
}

fn protect(tracee: &mut Tracee, at: u64, range: &Range<u64>, access: libc::c_int) -> io::Result<()> {
    tracee.call(at, SYS_mprotect, &[range.start, range.end - range.start, access as u64]).map(drop)
}

/// Adds the stub to a program that has run no instruction yet, and makes what must not be read unreadable.
fn prepare(tracee: &mut Tracee, key: &Key) -> Result<(Layout, Library), Refusal> {
    let (registers, mappings) = (tracee.registers()?, tracee.mappings()?);
    let code = mappings.iter().find(|mapping| mapping.range.contains(&registers.rip));
    let loader = Library::find(&mappings, |mapping| code.is_some_and(|code| code.name == mapping.name))?;
    let vdso = mappings.iter().find(|mapping| mapping.name == "[vdso]").map_or(0..0, |it| it.range.clone());
    let envp = registers.rsp + (ARGUMENTS as u64 + 2) * 8;
    let mut environment = tracee.words(envp, key.env.len() + 1)?;
    if tracee.words(registers.rsp, 1)? != [ARGUMENTS as u64] || environment.pop() != Some(0) {
        return never("it was started by way of another program");
    }
    let vector = std::fs::read(format!("/proc/{}/auxv", tracee.pid))?;
    let words = Vec::from_iter(vector.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
    let auxiliary = |kind| words.chunks_exact(2).find(|pair| pair[0] == kind).map(|pair| pair[1]);
    let (Some(random), Some(0)) = (auxiliary(libc::AT_RANDOM), auxiliary(libc::AT_SECURE)) else {
        return never("it runs with privileges of its own");
    };

    let per_command = Vec::from_iter(key.env.keys().enumerate().filter(|(_, name)| is_per_command(name)));
    let size = REGION_SIZE + (1 + 2 * per_command.len() as u64) * PAGE;
    let first: [u8; 2] = tracee.read(registers.rip)?;
    tracee.write(registers.rip, &SYSCALL_INSTRUCTION)?;
    let (access, flags) = ((PROT_READ | PROT_WRITE) as u64, (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64);
    let region = tracee.call(registers.rip, libc::SYS_mmap, &[0, size, access, flags, u64::MAX])?;
    tracee.write(region, &[stub::code(), &SYSCALL_INSTRUCTION].concat())?;
    protect(tracee, registers.rip, &(region..region + PAGE), PROT_READ | PROT_EXEC)?;
    tracee.write(registers.rip, &first)?;
    let guarded = region + REGION_SIZE..region + size;
    let mut layout = Layout { region, argv: registers.rsp + 8, environment, random, guarded, vdso };

    let (at, mut page) = (layout.syscall(), layout.guarded.start);
    protect(tracee, at, &(page..page + PAGE), PROT_NONE)?;
    tracee.write(layout.argv + 8, &page.to_ne_bytes().repeat(ARGUMENTS - 1))?;
    // A variable's name ends a page, so that `getenv` can pass it by, and its value would begin the next.
    for (place, name) in per_command {
        page += 2 * PAGE;
        let text = [name.as_bytes(), b"="].concat();
        layout.environment[place] = page - text.len() as u64;
        tracee.write(layout.environment[place], &text)?;
        tracee.write(envp + place as u64 * 8, &layout.environment[place].to_ne_bytes())?;
        protect(tracee, at, &(page..page + PAGE), PROT_NONE)?;
    }
    tracee.call(at, SYS_prctl, &[libc::PR_SET_TSC as u64, libc::PR_TSC_SIGSEGV as u64])?;
    // The socket came as standard input, which now becomes a pipe like the other two streams.
    tracee.call(at, libc::SYS_dup2, &[0, SOCKET])?;
    tracee.call(at, libc::SYS_dup2, &[1, 0])?;
    Ok((layout, loader))
}

/// The CPU time that tracing adds to each stop.
fn cost_of_a_stop(tracee: &mut Tracee, layout: &Layout) -> io::Result<Duration> {
    let began = (tracee.cpu_time()?, tracee.stops);
    (0..4).try_for_each(|_| tracee.call(layout.syscall(), libc::SYS_getuid, &[]).map(drop))?;
    Ok((tracee.cpu_time()? - began.0) / (tracee.stops - began.1))
}

/// Runs until the instruction at `goal` is next. `files` is given while the libraries are being loaded.
fn run_to(
    tracee: &mut Tracee,
    goal: u64,
    layout: &Layout,
    judge: &mut Judge,
    mut files: Option<&mut Files>,
) -> Result<Registers, Refusal> {
    let (original, mut is_in_call): ([u8; 1], _) = (tracee.read(goal)?, false);
    tracee.write(goal, &BREAKPOINT)?;
    loop {
        let stop = tracee.run()?;
        let registers = tracee.registers()?;
        let counts_cycles = || tracee.read(registers.rip).is_ok_and(|it| it == RDTSC || it == [0x0f, 0x01]);
        match stop {
            Stop::Call => {
                is_in_call = !is_in_call;
                match files.as_deref_mut() {
                    _ if !is_in_call => judge.after(tracee, &registers),
                    Some(files) => judge.before_loading(tracee, &registers, files),
                    None => judge.before(tracee, &registers),
                }?;
            }
            Stop::Signal(libc::SIGTRAP) if registers.rip == goal + 1 => {
                tracee.write(goal, &original)?;
                let registers = Registers { rip: goal, ..registers };
                return Ok(tracee.set_registers(&registers).map(|()| registers)?);
            }
            // The loader times itself, for statistics that it does not print.
            Stop::Signal(libc::SIGSEGV)
                if judge.loader.contains(&registers.rip) && tracee.read(registers.rip)? == RDTSC =>
            {
                tracee.set_registers(&Registers { rip: registers.rip + 2, rax: 0, rdx: 0, ..registers })?;
            }
            Stop::Signal(libc::SIGSEGV) if layout.vdso.contains(&registers.rip) || counts_cycles() => {
                return never("its start-up reads the clock");
            }
            Stop::Signal(libc::SIGSEGV) => return never(twin::READS_ARGUMENTS),
            // The run was suspended meanwhile.
            Stop::Signal(libc::SIGSTOP | libc::SIGCONT) => return Err(Refusal::NotYet),
            Stop::Signal(signal) => return never(format!("its start-up gets {}", rlit_os::signal_name(signal))),
        }
    }
}
