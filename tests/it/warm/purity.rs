//! A program whose start-up could differ between commands starts anew, and `--explain` says why.

use super::{build, run, suite, test, was_any_warm};
use crate::support::Dir;

const DIFFERS: &str = "two of its start-ups left different values";
const ARGUMENTS: &str = "reads the arguments, or a variable";

#[track_caller]
fn assert_refused(dir: &Dir, why: &str, what: &str) {
    let answer = run(dir, &[]);
    assert!(answer.status == Some(0) && answer.stderr.is_empty() && !was_any_warm(dir), "{what}: {}", answer.text());
    let explained = dir.rlit(&["--explain", "a0.test"]).text();
    assert!(explained.contains("tool: no, because") && explained.contains(why), "{what}: {explained}");
}

#[needs("cc", "ptrace")]
#[test]
fn a_constructor_that_learns_anything_of_its_command_is_found_out() {
    let mut constructors = vec![
        ("seen = open(\"data\", O_RDONLY)", "uses a file"),
        ("seen = strlen(getcwd(0, 0))", "uses the current folder"),
        ("srand(time(0))", "reads the clock"),
        ("seen = __builtin_ia32_rdtsc() >> 50", "reads the clock"),
        ("seen = getpid()", "asks for a process id"),
        ("pthread_t it; pthread_create(&it, 0, idle, 0)", "starts a thread"),
        ("getrandom((void *)&seen, 8, 0)", "asks for random numbers"),
        ("write(1, \"\", 0)", "uses a stream"),
        ("seen = *(long *)getauxval(AT_RANDOM)", DIFFERS),
        ("struct stat it; fstat(1, &it); seen = it.st_ino", DIFFERS),
        ("seen = argc", DIFFERS),
        ("seen = argc > 1 && argv[1][0] == 'x'", ARGUMENTS),
        ("seen = (long)argv[1]", ARGUMENTS),
        ("seen = *getenv(\"PATH\")", ARGUMENTS),
        ("seen = (long)getenv(\"PATH\")", ARGUMENTS),
        ("setenv(\"NEW\", \"1\", 1)", "changes the environment"),
    ];
    if std::arch::is_x86_feature_detected!("rdrand") {
        constructors.push(("long it; __asm__ volatile(\"rdrand %0\" : \"=r\"(it)); srand(it)", DIFFERS));
    }
    let dir = suite("", &[]);
    for (constructor, why) in constructors {
        build(&dir, "tool", &["-pthread", &format!("-DSTART={constructor}")]);
        assert_refused(&dir, why, constructor);
    }
    build(&dir, "libimpure.so", &["-DLIBRARY", "-shared", "-fPIC", "-DSTART=seen = access(\"data\", R_OK)"]);
    build(&dir, "tool", &["-Wl,--no-as-needed,-rpath,$ORIGIN", "-L.", "-limpure"]);
    assert_refused(&dir, "uses a file", "a library");
    let keeps_both = "-DSTART=static volatile long kept[2]; kept[0] = argc; kept[1] = (long)argv";
    build(&dir, "libimpure.so", &["-DLIBRARY", "-shared", "-fPIC", keeps_both]);
    assert_refused(&dir, ARGUMENTS, "a library that keeps the arguments");
}

#[needs("cc", "ptrace")]
#[test]
fn a_constructor_that_keeps_only_argv_finds_the_arguments_there() {
    let dir = suite("", &["-DSTART=seen = (long)argv"]);
    test(&dir, "m", &["%tool kept a b > %t"]);
    run(&dir, &[]).exits(0);
    assert_eq!(
        (super::starts(&dir, "kept"), &*dir.read("Output/m.test.tmp")),
        (vec!["warm".to_owned()], "kept\na\nb\n")
    );
}

#[needs("clang-19", "opt", "ptrace")]
#[test]
fn the_start_ups_of_real_compilers_are_pure() {
    let dir = Dir::suite("");
    let programs = ["clang-19", "opt"].map(|name| crate::support::need(name).display().to_string());
    test(&dir, "a", &[&programs[0], &programs[1]]);
    let explained = dir.rlit(&["--explain", "."]);
    programs.iter().for_each(|program| _ = explained.says(&format!("{program}: yes")));
}

#[needs("cc", "ptrace")]
#[test]
fn static_instrumented_and_privileged_programs_start_anew() {
    let dir = suite("", &[]);
    for (flag, why) in [("-static", "linked statically"), ("--coverage", "sanitized or profiled")] {
        build(&dir, "tool", &[flag]);
        assert_refused(&dir, why, flag);
    }
    build(&dir, "tool", &[]);
    std::fs::set_permissions(dir.path("tool"), std::os::unix::fs::PermissionsExt::from_mode(0o4755)).unwrap();
    assert_refused(&dir, "privileges", "set-user-id");
}

#[needs("cc", "ptrace")]
#[test]
fn a_parent_serves_only_its_own_environment_and_kind_of_stream() {
    let dir = suite("", &["-DSTART=if (getenv(\"LOUD\") || lseek(1, 0, SEEK_CUR) >= 0) signal(SIGUSR1, SIG_IGN)"]);
    test(&dir, "m", &["%tool describe | grep -a SigIgn > %t.quiet", "env LOUD=1 %tool describe | grep -a SigIgn > %t"]);
    test(&dir, "n", &["%tool describe > %t.all", "grep -a SigIgn %t.all > %t"]);
    run(&dir, &[]).exits(0);
    assert_eq!(super::starts(&dir, "describe"), ["warm", "anew", "anew"]);
    assert_eq!(dir.read("Output/m.test.tmp"), dir.read("Output/n.test.tmp"));
    assert_ne!(dir.read("Output/m.test.tmp"), dir.read("Output/m.test.tmp.quiet"));
}
