#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| rlit::fuzzing::shell(data));
