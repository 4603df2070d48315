//! What runtimes, and programs that print their errors, say when a card is full or has failed.

use aho_corasick::AhoCorasick;
use std::sync::LazyLock;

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
