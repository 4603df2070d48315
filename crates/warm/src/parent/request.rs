//! The steps by which a parent receives a command, and by which its fork becomes that command.

use super::calls::Facts;
use super::layout::{ARGUMENTS, Layout, REGION_SIZE, SOCKET};
use super::startup::AtMain;
use super::stub::{Block, ENTER, Next, STEP_SIZE};
use super::tracee::{PAGE, Registers, Tracee};
use crate::key::is_per_command;
use libc::*;
use rlit_os::{Filter, Launch, Placement};
use std::io;
use std::os::unix::ffi::OsStrExt;

/// The descriptors that come with a request: the three streams, and a pipe on which an observed fork waits.
const RECEIVED: [u64; 4] = [4, 5, 6, 7];
/// Where an observed fork has its filter's listener. It is the lowest descriptor that is free by then.
pub const LISTENER: i32 = 4;

/// The lengths of the answers to a request. Each begins with the id of the fork, as far as there is one.
pub const STARTED: usize = 8;
pub const FORK_FAILED: usize = 4;
const NO_FORK: usize = 1;

/// What is known of a parent that has its first steps, and so waits for requests.
pub struct Server {
    layout: Layout,
    facts: Facts,
    main: u64,
    /// The step that receives a request, and that which ends the process.
    receive: u64,
    exit: u64,
    /// Where the body of a request goes.
    body: u64,
    /// Whether a request begins with glibc's own copies of `argc` and `argv`, which it passes to each plug-in.
    sets_libc_arguments: bool,
    /// The bounds of its code, data, heap and stack, which `PR_SET_MM_MAP` wants along with those of the arguments.
    bounds: [u64; 7],
}

impl Server {
    /// Has a program that is stopped at `main` go on in the stub.
    pub fn install(tracee: &Tracee, at_main: AtMain) -> io::Result<Server> {
        let (AtMain { layout, facts, libc, .. }, registers) = (at_main, tracee.registers()?);
        let stat = tracee.describe("stat")?;
        // The fields are counted from 1, and the third is the first after the name.
        let fields = Vec::from_iter(stat.rsplit(')').next().unwrap_or_default().split_whitespace());
        let field = |number: usize| fields.get(number - 3).and_then(|it| it.parse().ok()).unwrap_or(0u64);
        let bounds = [field(26), field(27), field(45), field(46), field(47), facts.brk.max(field(47)), field(28)];

        let libc_arguments = find_libc_arguments(tracee, libc, &layout)?;
        let (mut block, body) = (Block::at(layout.region + PAGE), layout.region + PAGE + 1024);
        let mut parts = Vec::from_iter(libc_arguments.into_iter().flat_map(|(argc, argv)| [argc, 4, argv, 8]));
        let arrays = (ARGUMENTS + layout.environment.len()) as u64 * 8;
        parts.extend([layout.random, 16, layout.argv + 8, arrays, body, layout.region + REGION_SIZE - body]);
        let (vectors, control) = (block.words(&parts), block.words(&[0; 4]));
        // A `msghdr`. The kernel sets its length of control data to 32 again, for three descriptors as for four.
        let header = block.words(&[0, 0, vectors, parts.len() as u64 / 2, control, 32, 0]);
        let exit = block.step(SYS_exit_group, &[127], Next::always(0));
        let receive = block.step(SYS_recvmsg, &[SOCKET, header, 0], Next { otherwise: body, ..Next::always(exit) });
        tracee.write(block.address, &block.bytes)?;
        tracee.set_registers(&Registers { rip: layout.region, rax: receive, ..registers })?;
        let sets_libc_arguments = libc_arguments.is_some();
        Ok(Server { layout, facts, main: registers.rip, receive, exit, body, sets_libc_arguments, bounds })
    }

    /// Which of the standard streams must be pipes, as the parent's were.
    pub fn asked_streams(&self) -> [bool; 3] {
        self.facts.asked_streams
    }

    /// The message that starts `launch`. `None` if it does not fit, or holds what no program can be given.
    pub fn request(&self, launch: &Launch<'_>, placement: Placement, filter: Option<Filter>) -> Option<Vec<u8>> {
        let mut block = Block::at(self.body);
        // Room for the first step, which can be made only when the others have their places.
        block.words(&[0; STEP_SIZE as usize / 8]);
        let arguments_start = block.end();
        let arguments = Vec::from_iter(launch.argv.iter().map(|word| block.text(&[word.as_bytes()])));
        let environment_start = block.end();
        let mut environment = self.layout.environment.clone();
        for (entry, (name, value)) in environment.iter_mut().zip(launch.env) {
            let text = block.text(&[name.as_bytes(), b"=", value.as_bytes()]);
            *entry = if is_per_command(name) { text } else { *entry };
        }
        let texts = [arguments_start, environment_start, environment_start, block.end()];
        let ends = memchr::memchr_iter(0, &block.bytes[STEP_SIZE as usize..]).count();
        if ends != arguments.len() + environment.len() || 2 * arguments.len() >= ARGUMENTS {
            return None;
        }

        let argc = arguments.len() as u64;
        let argv = self.layout.envp() - (argc + 1) * 8;
        let enter = block.step(ENTER, &[argc, argv, self.layout.envp(), self.main], Next::always(0));
        let in_fork = self.steps_of_fork(&mut block, launch, placement, filter, texts, enter);
        let [a, b, c, d] = RECEIVED;
        let close = [(SYS_close, &[a][..]), (SYS_close, &[b]), (SYS_close, &[c]), (SYS_close, &[d])];
        let close = block.steps(&close, None, self.receive);
        let no_fork = block.steps(&[(SYS_sendto, &answer(self.body, NO_FORK))], None, close);
        // The fork is a child of rlit, which waits for it as for any other.
        let flags = CLONE_PARENT | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD;
        let mut first = Block::at(self.body);
        let next = Next { on_error: no_fork, on_zero: in_fork, otherwise: close };
        first.step(SYS_clone, &[flags as u64, 0, 0, self.facts.thread_id], next);
        block.bytes[..first.bytes.len()].copy_from_slice(&first.bytes);
        if block.end() > self.layout.region + REGION_SIZE {
            return None;
        }

        let mut message = Vec::with_capacity(block.bytes.len() + 4096);
        if self.sets_libc_arguments {
            message.extend((argc as u32).to_ne_bytes().into_iter().chain(argv.to_ne_bytes()));
        }
        let mut random = [0; 16];
        fastrand::fill(&mut random);
        message.extend(random);
        // The parent's own array gets the arguments too, in case a constructor has kept its address.
        let front = arguments.iter().skip(1).chain(std::iter::repeat(&0)).take(ARGUMENTS - 1 - arguments.len());
        message.extend(front.flat_map(|word| word.to_ne_bytes()));
        message.extend(arguments.iter().chain(&[0]).chain(&environment).flat_map(|word| word.to_ne_bytes()));
        message.extend(block.bytes);
        Some(message)
    }

    /// Adds the steps that make a fork what `exec` would have made of a new process, and returns the first.
    fn steps_of_fork(
        &self,
        block: &mut Block,
        launch: &Launch<'_>,
        placement: Placement,
        filter: Option<Filter>,
        texts: [u64; 4],
        enter: u64,
    ) -> u64 {
        let cwd = block.text(&[launch.cwd.map_or(b".", |cwd| cwd.as_os_str().as_bytes())]);
        let mark = block.words(&[placement.mark, RLIM_INFINITY]);
        // A `prctl_mm_map`, for `/proc/self/cmdline` and `environ`. It has no auxiliary vector and no descriptor.
        let map = block.words(&[&self.bounds[..], &texts, &[0, u64::from(u32::MAX) << 32]].concat());
        let byte = block.words(&[0]);
        let failed = block.steps(&[(SYS_sendto, &answer(self.facts.thread_id, FORK_FAILED))], None, self.exit);
        let [input, output, errors, go] = RECEIVED;

        let mut next = block.steps(&[(SYS_close, &[SOCKET])], Some(self.exit), enter);
        let started = answer(self.facts.thread_id, STARTED);
        if let Some(Filter { program, flags, forbids_privileges }) = filter {
            let word = |it: &sock_filter| {
                u64::from(it.code) | u64::from(it.jt) << 16 | u64::from(it.jf) << 24 | u64::from(it.k) << 32
            };
            let instructions = block.words(&Vec::from_iter(program.iter().map(word)));
            let program = block.words(&[program.len() as u64, instructions]);
            next = block.steps(&[(SYS_close, &[go]), (SYS_close, &[LISTENER as u64])], Some(self.exit), next);
            // It goes on once rlit has taken the listener.
            next = block.step(SYS_read, &[go, byte, 1], Next { otherwise: next, ..Next::always(self.exit) });
            next = block.steps(&[(SYS_sendto, &started)], Some(self.exit), next);
            next = block.steps(&[(SYS_seccomp, &[SECCOMP_SET_MODE_FILTER.into(), flags, program])], Some(failed), next);
            if forbids_privileges {
                next = block.steps(&[(SYS_prctl, &[PR_SET_NO_NEW_PRIVS as u64, 1])], Some(failed), next);
            }
        } else {
            next = block.steps(&[(SYS_sendto, &started)], Some(self.exit), next);
        }
        let calls: [(c_long, &[u64]); 12] = [
            (SYS_prctl, &[PR_SET_PDEATHSIG as u64, SIGKILL as u64]),
            (SYS_prctl, &[PR_SET_MM as u64, PR_SET_MM_MAP as u64, map, 13 * 8]),
            (SYS_set_robust_list, &self.facts.robust_list),
            (SYS_chdir, &[cwd]),
            (SYS_dup2, &[input, 0]),
            (SYS_dup2, &[output, 1]),
            (SYS_dup2, &[errors, 2]),
            (SYS_close, &[input]),
            (SYS_close, &[output]),
            (SYS_close, &[errors]),
            (SYS_setpgid, &[0, placement.process_group as u64]),
            (SYS_prlimit64, &[0, RLIMIT_LOCKS as u64, mark, 0]),
        ];
        block.steps(&calls, Some(failed), next)
    }
}

/// The arguments of a `sendto` that answers a request.
fn answer(address: u64, length: usize) -> [u64; 4] {
    [SOCKET, address, length as u64, MSG_NOSIGNAL as u64]
}

/// The addresses of `__libc_argc` and `__libc_argv`, which are neighbours and are not exported.
fn find_libc_arguments(tracee: &Tracee, libc: std::ops::Range<u64>, layout: &Layout) -> io::Result<Option<(u64, u64)>> {
    for mapping in tracee.mappings()?.iter().filter(|it| it.is_writable && libc.contains(&it.range.start)) {
        let start = mapping.range.start;
        let mut bytes = vec![0; (mapping.range.end - start).min(64 * PAGE) as usize];
        tracee.read_into(start, &mut bytes)?;
        for argv in memchr::memmem::find_iter(&bytes, &layout.argv.to_ne_bytes()) {
            let holds_argc = |at: &usize| bytes.get(*at..at + 4) == Some(&(ARGUMENTS as u32).to_ne_bytes());
            if let Some(argc) = [argv + 8, argv.saturating_sub(4), argv.saturating_sub(8)].into_iter().find(holds_argc)
            {
                return Ok(Some((start + argc as u64, start + argv as u64)));
            }
        }
    }
    Ok(None)
}
