//! The system calls that reach no file by its name, and no other program. Only these go unreported.

use libc::*;

#[rustfmt::skip]
pub const HARMLESS: &[c_long] = &[
    // Descriptors that are open already. A change made through one shows in its file's stamp.
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev, SYS_preadv2,
    SYS_pwritev2, SYS_lseek, SYS_close, SYS_close_range, SYS_dup, SYS_dup3, SYS_fcntl, SYS_ioctl, SYS_fstat,
    SYS_fstatfs, SYS_fchdir, SYS_fchmod, SYS_fchown, SYS_ftruncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_sync,
    SYS_syncfs, SYS_fadvise64, SYS_readahead, SYS_sendfile, SYS_splice, SYS_tee, SYS_vmsplice, SYS_copy_file_range,
    SYS_fgetxattr, SYS_flistxattr, SYS_fsetxattr, SYS_fremovexattr, SYS_io_setup, SYS_io_submit, SYS_io_getevents,
    SYS_io_cancel, SYS_io_destroy,
    // Descriptors with no file, and waiting for descriptors.
    SYS_pipe2, SYS_eventfd2, SYS_signalfd4, SYS_memfd_create, SYS_memfd_secret, SYS_userfaultfd, SYS_timerfd_create,
    SYS_timerfd_settime, SYS_timerfd_gettime, SYS_inotify_init1, SYS_inotify_rm_watch, SYS_epoll_create1, SYS_epoll_ctl,
    SYS_epoll_pwait, SYS_epoll_pwait2, SYS_ppoll, SYS_pselect6,
    // Sockets whose addresses were reported.
    SYS_socketpair, SYS_accept, SYS_accept4, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_shutdown, SYS_getsockname,
    SYS_getpeername, SYS_getsockopt, SYS_setsockopt,
    // Memory, and System V objects that were reported unless they are private.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore, SYS_mlock, SYS_mlock2,
    SYS_munlock, SYS_mlockall, SYS_munlockall, SYS_mseal, SYS_membarrier, SYS_mbind, SYS_get_mempolicy,
    SYS_set_mempolicy, SYS_set_mempolicy_home_node, SYS_move_pages, SYS_migrate_pages, SYS_pkey_alloc, SYS_pkey_free,
    SYS_pkey_mprotect, SYS_shmat, SYS_shmdt, SYS_shmctl, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_msgsnd, SYS_msgrcv,
    SYS_msgctl,
    // Threads and processes, which are observed too.
    SYS_clone, SYS_clone3, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_futex, SYS_futex_waitv, SYS_rseq,
    SYS_set_tid_address, SYS_set_robust_list, SYS_get_robust_list, SYS_restart_syscall, SYS_prctl, SYS_personality,
    SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev, SYS_kcmp, SYS_pidfd_open, SYS_getpid, SYS_getppid,
    SYS_gettid, SYS_getpgid, SYS_setpgid, SYS_getsid, SYS_setsid, SYS_getrusage, SYS_times,
    // Time, and signals that neither get a handler nor are sent.
    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_sigaltstack,
    SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_getitimer,
    SYS_timer_settime, SYS_timer_gettime, SYS_timer_getoverrun, SYS_timer_delete,
    // Scheduling.
    SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_sched_getattr, SYS_sched_setattr,
    SYS_sched_getparam, SYS_sched_setparam, SYS_sched_getscheduler, SYS_sched_setscheduler, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_sched_rr_get_interval, SYS_getpriority, SYS_setpriority, SYS_ioprio_get,
    SYS_ioprio_set, SYS_getcpu,
    // What a process inherits or is, and random numbers.
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups, SYS_setuid,
    SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setfsuid, SYS_setfsgid, SYS_setgroups,
    SYS_capget, SYS_capset, SYS_umask, SYS_prlimit64, SYS_getcwd, SYS_sysinfo, SYS_getrandom,
    // futex_wake, futex_wait, futex_requeue and map_shadow_stack, which have these numbers everywhere.
    454, 455, 456, 453,
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
pub const HARMLESS_HERE: &[c_long] = &[
    SYS_arch_prctl, SYS_dup2, SYS_epoll_create, SYS_epoll_wait, SYS_eventfd, SYS_fork, SYS_get_thread_area, SYS_getpgrp,
    SYS_getrlimit, SYS_inotify_init, SYS_pause, SYS_pipe, SYS_poll, SYS_select, SYS_set_thread_area, SYS_setrlimit,
    SYS_signalfd, SYS_sync_file_range, SYS_time, SYS_vfork,
];

/// sync_file_range, getrlimit and setrlimit, which the `libc` crate does not name here.
#[cfg(target_arch = "aarch64")]
pub const HARMLESS_HERE: &[c_long] = &[84, 163, 164];
