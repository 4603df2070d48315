"""As much of PyTorch as the tests need, on the fake HIP runtime: a pool that keeps freed memory."""

from __future__ import annotations

import ctypes

hip = ctypes.CDLL("libamdhip64.so")
hip.hipGetErrorString.restype = ctypes.c_char_p
free: list[tuple[int, ctypes.c_void_p]] = []
sizes: list[int] = []


def check(status: int) -> None:
    if status:
        raise RuntimeError("HIP error: " + hip.hipGetErrorString(status).decode())


def allocate(mib: int) -> ctypes.c_void_p:
    block = ctypes.c_void_p()
    check(hip.hipMalloc(ctypes.byref(block), ctypes.c_size_t(mib << 20)))
    return block


class Tensor:
    def __init__(self, mib: int) -> None:
        fitting = [it for it in free if it[0] >= mib]
        if fitting:
            free.remove(fitting[0])
        self.block = fitting[0] if fitting else (mib, allocate(mib))
        sizes.extend([] if fitting else [mib])

    def __del__(self) -> None:
        free.extend([self.block] if hasattr(self, "block") else [])


class cuda:
    @staticmethod
    def is_initialized() -> bool:
        return bool(sizes)

    @staticmethod
    def device_count() -> int:
        return 1

    @staticmethod
    def memory_reserved(_: int) -> int:
        return sum(sizes) << 20

    @staticmethod
    def empty_cache() -> None:
        while free:
            mib, block = free.pop()
            sizes.remove(mib)
            hip.hipFree(block)
