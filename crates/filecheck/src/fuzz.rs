//! Runs FileCheck on arbitrary bytes, for the fuzzer and for a seeded test.

use super::{Invocation, run};
use std::cell::Cell;
use std::ffi::OsString;
use std::io;

/// Each bit of the first two bytes turns one of these on.
const FLAGS: [&str; 13] = [
    "--strict-whitespace",
    "--match-full-lines",
    "--ignore-case",
    "--enable-var-scope",
    "--allow-deprecated-dag-overlap",
    "--allow-empty",
    "--color",
    "-v",
    "-vv",
    "--dump-input=always",
    "--dump-input-context=1",
    "--dump-input-filter=annotation-full",
    "--implicit-check-not={{x+y}}",
];

/// After two bytes of flags, NUL separates the check file, the input and `FILECHECK_OPTS`.
/// With no input of its own the check file is checked against itself.
pub fn fuzz(data: &[u8]) {
    let Some((flags, rest)) = data.split_first_chunk() else {
        return;
    };
    let chosen = (0..FLAGS.len()).filter(|bit| u16::from_le_bytes(*flags) >> bit & 1 != 0);
    let mut args: Vec<OsString> = chosen.map(|bit| FLAGS[bit].into()).collect();
    args.extend(["--check-prefix=C".into(), "checks".into()]);
    let mut parts = rest.splitn(3, |&byte| byte == 0);
    let checks = parts.next().unwrap_or_default();
    let mut input = parts.next().unwrap_or(checks);
    let extra_options = String::from_utf8_lossy(parts.next().unwrap_or_default());
    // Like a time limit: a count in the billions is slow by request, but has to be stoppable.
    let polls = Cell::new(0);
    let mut said = Vec::new();
    let status = run(Invocation {
        version: &|| crate::NEWEST,
        args: &args,
        extra_options: Some(&extra_options),
        read_file: &|_| Ok(checks.to_vec()),
        stdin: &mut input,
        stdout: &mut io::sink(),
        stderr: &mut said,
        stderr_is_terminal: false,
        stopped: &|| polls.replace(polls.get() + 1) > 8,
    })
    .status;
    assert!(matches!(status, 0..=2), "exit status {status}");
    assert!(status == 0 || !said.is_empty() || polls.get() > 8, "a silent failure");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_check_files_get_a_status_and_never_a_panic() {
        let sound: &[u8] = b"  C-LABEL: f\nC: [[R:%[a-z]+]] = {{(add|sub)*x{0,2}()}} [[R]]\n\
            C-NEXT: [[#%#.2x,N:]]\nC-DAG: [[#%d,mul(N,-1)+@LINE]]\nC-NOT: [[D]]\nC-COUNT-2: {{^}}\n\
            \0f\n%a = add %a\n0x0f\t-11\r\n\0-DD=z";
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut data = sound.to_vec();
            data[..2].copy_from_slice(&rng.u16(..).to_le_bytes());
            for _ in 0..rng.usize(1..5) {
                let (at, byte) = (rng.usize(2..data.len()), sound[rng.usize(..sound.len())]);
                match rng.u8(..4) {
                    0 => _ = data.remove(at),
                    1 => data[at] = rng.u8(..),
                    _ => data.insert(at, byte),
                }
            }
            fuzz(&data);
        }
    }

    fn stopped_at_once(checks: &str, input: &mut dyn io::Read) -> i32 {
        run(Invocation {
            version: &|| crate::NEWEST,
            args: &["checks".into()],
            extra_options: None,
            read_file: &|_| Ok(checks.into()),
            stdin: input,
            stdout: &mut io::sink(),
            stderr: &mut io::sink(),
            stderr_is_terminal: false,
            stopped: &|| true,
        })
        .status
    }

    /// Left alone, the first three would pass in the end, and the last never end.
    #[test]
    fn long_work_can_be_stopped() {
        let line = "a".repeat(10_000);
        for checks in [
            "CHECK-COUNT-2000000000: {{b*}}",
            "CHECK-NOT: [[X:.*]][[Y:.*]][[X]][[Y]]{{[b]}}",
            "CHECK-NOT: {{((a|b){200}){50}[b]}}",
        ] {
            assert_eq!(stopped_at_once(checks, &mut line.as_bytes()), 2, "{checks}");
        }
        assert_eq!(stopped_at_once("CHECK: a", &mut io::repeat(b'a')), 2);
    }
}
