//! What runtimes, and programs that print their errors, say when a card is full or has failed.

use aho_corasick::AhoCorasick;
use std::sync::LazyLock;

/// The signs of trouble with a device that one program gave in its own output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Symptoms {
    pub out_of_memory: bool,
    pub no_device: bool,
    pub device_fault: bool,
}

impl Symptoms {
    /// The symptoms in what a program wrote. `out_of_memory_patterns` are the config's additions to the known phrases.
    pub fn in_output(output: &[u8], out_of_memory_patterns: Option<&regex::bytes::RegexSet>) -> Symptoms {
        static NO_DEVICE: LazyLock<AhoCorasick> =
            LazyLock::new(|| any_of(&["-capable device", "ErrorNoDevice", "_ERROR_NO_DEVICE", "_DEVICE_NOT_FOUND"]));
        Symptoms {
            out_of_memory: mentions_out_of_memory(output)
                || out_of_memory_patterns.is_some_and(|it| it.is_match(output)),
            no_device: NO_DEVICE.is_match(output),
            device_fault: mentions_device_error(output),
        }
    }
}

fn any_of(phrases: &[&str]) -> AhoCorasick {
    let mut builder = AhoCorasick::builder();
    let searcher = builder.ascii_case_insensitive(true).build(phrases);
    searcher.expect("a few short phrases always fit")
}

/// Whether a log holds a runtime's out-of-memory message.
pub fn mentions_out_of_memory(log: &[u8]) -> bool {
    static PHRASES: LazyLock<AhoCorasick> = LazyLock::new(|| {
        any_of(&[
            "out of memory",
            "out of device memory",
            "OutOfMemory",
            "ErrorMemoryAllocation",
            "_OUT_OF_MEMORY",
            "_OUT_OF_DEVICE_MEMORY",
            "_OUT_OF_HOST_MEMORY",
            "_OUT_OF_RESOURCES",
            "_STATUS_ALLOC_FAILED",
            "CL_MEM_OBJECT_ALLOCATION_FAILURE",
            "Failure to allocate device memory",
            "Failed to allocate from device allocator",
            "Error in cuMemAlloc",
            "Error in hsa_amd_memory_pool_allocate",
        ])
    });
    PHRASES.is_match(log)
}

/// Whether a log holds a runtime's message of a faulted or lost device.
pub fn mentions_device_error(log: &[u8]) -> bool {
    static PHRASES: LazyLock<AhoCorasick> = LazyLock::new(|| {
        any_of(&[
            "hipError",
            "cudaError",
            "CUDA_ERROR_",
            "HSA_STATUS_ERROR",
            "HIP error",
            "CUDA error",
            "-capable device",
            "no device",
            "invalid device ordinal",
            "busy or unavailable",
            "unspecified launch failure",
            "unknown error",
            "uncorrectable ECC",
            "Memory access fault by GPU",
            "HW Exception by GPU",
            "GPU hang",
            "GPU is lost",
            "fallen off the bus",
            "device lost",
            "_DEVICE_LOST",
            "_DEVICE_NOT_AVAILABLE",
            "_DEVICE_NOT_FOUND",
        ])
    });
    PHRASES.is_match(log)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_not_a_shortage() {
        for log in ["x: Out Of Memory", "hipErrorOutOfMemory", "UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY (39)"] {
            assert!(mentions_out_of_memory(log.as_bytes()), "{log}");
        }
        for log in ["Memory access fault by GPU node-2", "no ROCm-capable device is detected"] {
            assert!(mentions_device_error(log.as_bytes()) && !mentions_out_of_memory(log.as_bytes()), "{log}");
        }
        assert!(!mentions_device_error(b"expected 4, got 5"));
    }
}
