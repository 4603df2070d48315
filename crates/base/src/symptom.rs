//! Symptoms: what runtimes and libraries say when a device is full, absent or has faulted.
//!
//! Status names are matched as whole words in their own case, so that a test called `test_out_of_memory` or
//! `Alloc.OutOfMemory` shows no symptom. Sentences are matched in any case.

use regex::bytes::{Regex, RegexSet};
use serde::{Deserialize, Serialize};
use std::ops::{BitOr, BitOrAssign};
use std::sync::LazyLock;

/// The signs of trouble with a device that one program gave in its own output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symptoms {
    /// An allocation failed for lack of memory.
    pub out_of_memory: bool,
    /// The runtime found no device, or no driver.
    pub no_device: bool,
    /// An error that leaves the program's context, or the whole card, unusable.
    pub device_fault: bool,
}

const OUT_OF_MEMORY_NAMES: &[&str] = &[
    "(hip|cuda)Error(OutOfMemory|MemoryAllocation)",
    "OutOfMemoryError",
    // CUDA's driver, OpenCL, Level Zero, the SYCL runtimes and Vulkan.
    "(CUDA|HIP|CL|PI|UR|ZE|VK)[A-Z_]*_OUT_OF_(DEVICE_|HOST_)?MEMORY",
    // Not `CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES`, which is about a kernel's registers.
    "(CL|PI|PI_ERROR|UR_RESULT_ERROR|HSA_STATUS_ERROR)_OUT_OF_RESOURCES",
    "(CL|PI|PI_ERROR|UR_RESULT_ERROR)_MEM_OBJECT_ALLOCATION_FAILURE",
    // cuBLAS, cuFFT, cuRAND, cuDNN and their HIP twins.
    "(CU|HIP|ROC)[A-Z_]+_ALLOC(ATION)?_FAILED",
    "roc[a-z]+_status_memory_error",
    "miopenStatusAllocFailed",
    // CUDA can refuse a context this way on a full card. Its compute modes do too, but then the readings disagree.
    "cudaErrorDevicesUnavailable|CUDA_ERROR_DEVICE_UNAVAILABLE",
];

const OUT_OF_MEMORY_SENTENCES: &[&str] = &[
    "out of (device |gpu )?memory",
    "(insufficient|not enough) (free )?(device|gpu) memory",
    // The text of `cudaErrorDevicesUnavailable`, in newer and older versions.
    r"CUDA-capable (device\(s\) is/are|devices are) busy or unavailable",
    // Kokkos.
    "memory space failed to allocate",
    // LLVM's OpenMP offload.
    "failure to allocate device memory",
    "failed to allocate from device allocator",
    "error in (cuMemAlloc|hsa_amd_memory_pool_allocate)[a-z_0-9]*",
];

const NO_DEVICE_NAMES: &[&str] = &[
    "(hip|cuda)Error(NoDevice|InsufficientDriver)",
    "(CUDA|HIP)_ERROR_NO_DEVICE",
    "(CL|PI|PI_ERROR|UR_RESULT_ERROR)_DEVICE_NOT_FOUND",
    "CL_PLATFORM_NOT_FOUND_KHR",
];

const NO_DEVICE_SENTENCES: &[&str] = &[
    "no (CUDA|ROCm|HIP)-capable device",
    // What CUDA says on a machine that has no driver.
    "driver version is insufficient for CUDA runtime version",
    // SYCL.
    "no device of requested type",
];

const DEVICE_FAULT_NAMES: &[&str] = &[
    "(hip|cuda)Error(Illegal(Address|Instruction)|MisalignedAddress|InvalidAddressSpace|InvalidPc|HardwareStackError)",
    "(hip|cuda)Error(Launch(Failure|Time[oO]ut)|Assert|ECC(Uncorrectable|NotCorrectable)|Unknown)",
    "CUDA_ERROR_(ILLEGAL_(ADDRESS|INSTRUCTION)|MISALIGNED_ADDRESS|INVALID_ADDRESS_SPACE|INVALID_PC)",
    "CUDA_ERROR_(HARDWARE_STACK_ERROR|LAUNCH_(FAILED|TIMEOUT)|ASSERT|ECC_UNCORRECTABLE|UNKNOWN)",
    "HSA_STATUS_ERROR_(EXCEPTION|ILLEGAL_INSTRUCTION|MEMORY_(APERTURE_VIOLATION|FAULT))",
    "(UR|ZE|VK)[A-Z_]*_DEVICE_LOST",
    // The text of status 999, which a card that is gone gives. The C library's own begins with a capital.
    "unknown error",
];

const DEVICE_FAULT_SENTENCES: &[&str] = &[
    "illegal (memory access|instruction) was encountered",
    "misaligned address$",
    "unspecified launch failure",
    "launch timed out and was terminated",
    "device-side assert triggered",
    "uncorrectable ECC error",
    "memory access fault by GPU",
    "HW exception by GPU",
    "GPU hang",
    "GPU is lost",
    "fallen off the bus",
];

fn compile(names: &[&str], sentences: &[&str]) -> Regex {
    let pattern = format!(r"(?mR-u)\b(?:{}|(?i:{}))\b", names.join("|"), sentences.join("|"));
    Regex::new(&pattern).expect("the phrases are valid patterns")
}

static OUT_OF_MEMORY: LazyLock<Regex> = LazyLock::new(|| compile(OUT_OF_MEMORY_NAMES, OUT_OF_MEMORY_SENTENCES));
static NO_DEVICE: LazyLock<Regex> = LazyLock::new(|| compile(NO_DEVICE_NAMES, NO_DEVICE_SENTENCES));
static DEVICE_FAULT: LazyLock<Regex> = LazyLock::new(|| compile(DEVICE_FAULT_NAMES, DEVICE_FAULT_SENTENCES));

impl Symptoms {
    /// The symptoms in what a program wrote. `out_of_memory_patterns` are the config's additions to the known phrases.
    pub fn in_output(output: &[u8], out_of_memory_patterns: Option<&RegexSet>) -> Symptoms {
        Symptoms {
            out_of_memory: is_reported(&OUT_OF_MEMORY, output)
                || out_of_memory_patterns.is_some_and(|it| it.is_match(output)),
            no_device: is_reported(&NO_DEVICE, output),
            device_fault: is_reported(&DEVICE_FAULT, output),
        }
    }

    /// The symptoms in the reason that a program gave for skipping its test.
    ///
    /// A program that looks at the free memory first words the shortage in its own way, so any message about
    /// an amount of memory counts. "No managed memory" is about a feature, and does not.
    pub fn in_skip_message(message: &str, out_of_memory_patterns: Option<&RegexSet>) -> Symptoms {
        const AMOUNTS: [&str; 7] =
            ["enough", "insufficient", "free", "out of", "more memory", "too little", "low memory"];
        let text = message.to_lowercase();
        let mut symptoms = Symptoms::in_output(message.as_bytes(), out_of_memory_patterns);
        symptoms.out_of_memory |= text.contains("memory") && AMOUNTS.iter().any(|word| text.contains(word));
        symptoms
    }

    /// Whether there is any symptom.
    pub fn any(self) -> bool {
        self != Symptoms::default()
    }
}

impl BitOr for Symptoms {
    type Output = Symptoms;

    fn bitor(self, other: Symptoms) -> Symptoms {
        Symptoms {
            out_of_memory: self.out_of_memory || other.out_of_memory,
            no_device: self.no_device || other.no_device,
            device_fault: self.device_fault || other.device_fault,
        }
    }
}

impl BitOrAssign for Symptoms {
    fn bitor_assign(&mut self, other: Symptoms) {
        *self = *self | other;
    }
}

/// Whether `output` has one of the `phrases` as an error that happened, and not as part of a path or a test's name,
/// or as the error that a failed assertion was waiting for.
fn is_reported(phrases: &Regex, output: &[u8]) -> bool {
    /// How many bytes around a phrase are looked at.
    const CONTEXT: usize = 80;
    static BEFORE: LazyLock<Regex> = LazyLock::new(|| {
        let in_path = r"[/\\][\w.+-]*";
        let in_case_name = r"\n\[ +(RUN|OK|FAILED|SKIPPED) +\] \S*";
        let expected = r#"(?:[=!]=|\b(?i:expect(?:ed|ing))(?: (?:error|status))?:?) *["'(]?"#;
        Regex::new(&format!(r"(?-u)(?:{in_path}|{in_case_name}|{expected})\z")).expect("the pattern is valid")
    });
    static AFTER: LazyLock<Regex> = LazyLock::new(|| {
        // The rest of a path, or the value that GoogleTest prints below an operand's source text.
        Regex::new(r"(?-u)\A(?:[\w.+-]*/|\.[a-z]|\r?\n    Which is: | *[=!]= )").expect("the pattern is valid")
    });
    phrases.find_iter(output).any(|found| {
        let before = &output[found.start().saturating_sub(CONTEXT)..found.start()];
        let after = &output[found.end()..output.len().min(found.end() + CONTEXT)];
        !BEFORE.is_match(before) && !AFTER.is_match(after)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL: Symptoms = Symptoms { out_of_memory: true, no_device: false, device_fault: false };
    const ABSENT: Symptoms = Symptoms { out_of_memory: false, no_device: true, device_fault: false };
    const FAULT: Symptoms = Symptoms { out_of_memory: false, no_device: false, device_fault: true };

    #[track_caller]
    fn all_show(expected: Symptoms, outputs: &[&str]) {
        for output in outputs {
            assert_eq!(Symptoms::in_output(output.as_bytes(), None), expected, "{output}");
        }
    }

    #[test]
    fn runtimes_and_libraries_word_a_shortage_in_many_ways() {
        all_show(
            FULL,
            &[
                "x: Out Of Memory",
                "/src/a.hip:12: hipErrorOutOfMemory",
                "UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY (39)",
                "CUDA out of memory. Tried to allocate 2 GiB",
                "torch.OutOfMemoryError: no room",
                "mix: CUDA-capable device(s) is/are busy or unavailable",
                "all CUDA-capable devices are busy or unavailable",
                "error 46: cudaErrorDevicesUnavailable",
                "rocblas_status_memory_error",
                "HIPFFT_ALLOC_FAILED",
                "CURAND_STATUS_ALLOCATION_FAILED",
                "miopenStatusAllocFailed",
                "Insufficient device memory for 6 GB",
                "Kokkos ERROR: HIP memory space failed to allocate 3 GiB",
                "expected hipSuccess, got hipErrorOutOfMemory",
            ],
        );
    }

    #[test]
    fn a_fault_and_an_absent_device_are_not_a_shortage() {
        all_show(FAULT, &["Memory access fault by GPU node-2", "hipErrorIllegalAddress", "misaligned address\r\n"]);
        all_show(ABSENT, &["no ROCm-capable device is detected", "CUDA_ERROR_NO_DEVICE", "CL_DEVICE_NOT_FOUND"]);
    }

    #[test]
    fn ordinary_errors_names_paths_and_expectations_are_no_symptoms() {
        all_show(
            Symptoms::default(),
            &[
                "expected 4, got 5",
                "hipErrorInvalidValue",
                "CUDA error: invalid argument",
                "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
                "hipErrorLaunchOutOfResources",
                "runtime error: load of misaligned address 0x1",
                "test_out_of_memory.tmp: wrong sum",
                "/suite/out of memory/a.c:3: wrong sum",
                "hipErrorOutOfMemory.cpp:3: wrong sum",
                "\n[  FAILED  ] Alloc.hipErrorOutOfMemory",
                "Unit_hipMalloc_hipErrorOutOfMemory failed",
                "Assertion `status == hipErrorOutOfMemory' failed.",
                "expected hipErrorNoDevice, got hipSuccess",
                "Expected equality of these values:\n  hipErrorOutOfMemory\n    Which is: 2",
            ],
        );
    }

    #[test]
    fn a_config_can_add_a_wording() {
        let patterns = RegexSet::new(["pool (is )?exhausted"]).unwrap();
        assert_eq!(Symptoms::in_output(b"the pool is exhausted", Some(&patterns)), FULL);
    }

    #[test]
    fn only_a_skip_about_an_amount_is_a_lack_of_memory() {
        let lacks = |text| Symptoms::in_skip_message(text, None).out_of_memory;
        assert!(lacks("Not enough device memory") && lacks("needs 8 GiB of memory; 1 GiB is free"));
        assert!(lacks("Attempting to allocate more memory than available"));
        assert!(!lacks("no managed memory") && !lacks("not enough devices"));
    }
}
