use super::*;

const NEW: &str = "\
[level_zero:gpu][level_zero:0] Intel(R) Level-Zero, Intel(R) Arc(TM) A770 Graphics 12.55.8 [1.3.30049]
[opencl:fpga][opencl:0] Intel(R) FPGA Emulation, Emulator OpenCL 1.2  [2024.18]
[opencl:cpu][opencl:1] Intel(R) OpenCL, AMD EPYC 7B13 OpenCL 3.0 (Build 0) [2025.20.10]
[opencl:gpu][opencl:2] Intel(R) OpenCL Graphics, Intel(R) Arc(TM) A770 Graphics OpenCL 3.0 NEO  [24.26]
[cuda:gpu][cuda:0] NVIDIA CUDA BACKEND, NVIDIA H100 PCIe 9.0 [CUDA 12.4]
[cuda:gpu][cuda:1] NVIDIA CUDA BACKEND, NVIDIA H100 PCIe 9.0 [CUDA 12.4]
";

const OLD: &str = "\
[opencl:gpu:0] AMD Accelerated Parallel Processing, gfx1031 2.0 [3452.0 (HSA1.1,LC)]\r
[ext_oneapi_hip:gpu:0] AMD HIP BACKEND,  0.0 [HIP 50221.15]\r
[host:host:0] SYCL host platform, SYCL host device 1.2 [1.2]\r
";

fn summary(entries: &[Entry]) -> Vec<String> {
    let line = |e: &Entry| format!("{}:{}:{} {}", e.backend, e.kind.name(), e.index, e.name);
    entries.iter().map(line).collect()
}

#[test]
fn the_new_form_is_read_and_each_card_counts_once() {
    let entries = without_doubles(parse(NEW));
    let expected = [
        "level_zero:gpu:0 Intel(R) Arc(TM) A770 Graphics",
        "opencl:cpu:1 AMD EPYC 7B13",
        "cuda:gpu:0 NVIDIA H100 PCIe",
        "cuda:gpu:1 NVIDIA H100 PCIe",
    ];
    assert_eq!(summary(&entries), expected);
    assert_eq!((entries[3].rank, entries[3].card().arch), (1, Some("sm_90".into())));
}

#[test]
fn the_old_form_is_read_even_with_no_device_name() {
    assert_eq!(summary(&without_doubles(parse(OLD))), ["hip:gpu:0 AMD HIP BACKEND"]);
}

#[test]
fn selectors_hide_what_the_runtime_would_hide() {
    let kept = |admits: fn(&str, &Entry) -> bool, text| {
        let entries = parse(NEW).into_iter().filter(|entry| admits(text, entry));
        entries.map(|e| format!("{}:{}", e.backend, e.index)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(kept(selector_admits, "CUDA:1;*:cpu"), "opencl:1 cuda:1");
    assert_eq!(kept(selector_admits, "*:gpu;!cuda:0;!opencl:*"), "level_zero:0 cuda:1");
    assert_eq!(kept(selector_admits, "!*:gpu"), "opencl:1");
    assert_eq!(kept(selector_admits, "level_zero:0.*"), "level_zero:0");
    assert_eq!(kept(filter_admits, "cpu,ext_oneapi_cuda:gpu:1"), "opencl:1 cuda:1");
}

#[test]
fn every_form_of_a_random_listing_reads_back() {
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let (form, mut text, mut expected) = (rng.u8(..3), String::new(), Vec::new());
        for backend in ["level_zero", "opencl", "hip"] {
            for index in 0..rng.u32(..4) {
                let kind = ["gpu", "cpu", "acc"][rng.usize(..3)];
                let name = format!("Card {}, rev {}", rng.u16(..), rng.alphabetic());
                text += &match form {
                    0 => format!("[ext_oneapi_{backend}:{kind}:{index}]"),
                    1 => format!("[{backend}:{kind}][{backend}:{index}]"),
                    _ => format!("INFO: [filtered]\n[{backend}:{kind}]"),
                };
                text += &format!(" Platform, {name} 1.3 [driver 5]\n");
                expected.extend((kind != "acc").then(|| format!("{backend}:{kind}:{index} {name}")));
            }
        }
        assert_eq!(summary(&parse(&text)), expected, "{text}");
    }
}

#[test]
fn damaged_listings_never_panic() {
    let mut rng = fastrand::Rng::with_seed(8);
    for _ in 0..500 {
        let mut text: Vec<char> = format!("{NEW}{OLD}!cuda:0.1;*:gpu").chars().collect();
        for _ in 0..20 {
            let at = rng.usize(..text.len());
            text[at] = rng.choice("[]:,.!;\n 9é\0".chars().collect::<Vec<_>>()).unwrap();
        }
        exercise(&String::from_iter(text));
    }
}
