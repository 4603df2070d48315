"""What a case has left on its device: memory in a library's pool, or a spoiled context."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress
from typing import Any

# A smaller pool is not worth the time that it takes to free it and fill it again.
POOL_KEPT = 128 << 20
# The statuses after which every call of a CUDA or HIP process fails.
STICKY = {214, 700, 702, 710, 714, 715, 716, 717, 718, 719, 999}


class TorchPool:
    def __init__(self, cuda: Any) -> None:
        self.cuda = cuda

    def held(self) -> int:
        return max(map(int, map(self.cuda.memory_reserved, range(self.cuda.device_count()))))

    def free(self) -> None:
        self.cuda.empty_cache()


class CupyPool:
    def __init__(self, pool: Any) -> None:
        self.pool = pool

    def held(self) -> int:
        return int(self.pool.total_bytes())

    def free(self) -> None:
        self.pool.free_all_blocks()


class Devices:
    """Never starts a runtime: that would fix its choice of cards, and break a later fork."""

    def __init__(self) -> None:
        self.cuda: Any = None
        self.hip: Any = None
        # What the pools held after the last case, such as the tensors of wider fixtures.
        self.kept = 0

    def pools(self) -> list[TorchPool | CupyPool]:
        pools: list[TorchPool | CupyPool] = []
        with suppress(Exception):
            if sys.modules["torch"].cuda.is_initialized():
                pools.append(TorchPool(sys.modules["torch"].cuda))
        with suppress(Exception):
            if "cupy" in sys.modules and (self.hip or self.has_cuda_context()):
                pools.append(CupyPool(sys.modules["cupy"].get_default_memory_pool()))
        return pools

    def release(self) -> int:
        """Gives back what the pools hold for nothing, and returns how much they held."""
        pools = self.pools()
        before = held_by(pools)
        if before > self.kept + POOL_KEPT:
            self.free(pools)
            if held_by(pools) > self.kept + POOL_KEPT:
                # pytest keeps a failure's frames for the debugger, and with them its tensors.
                for name in ("last_value", "last_traceback", "last_exc"):
                    vars(sys).pop(name, None)
                gc.collect()
                self.free(pools)
            self.kept = held_by(pools)
        elif self.kept > POOL_KEPT:
            # A fixture that has ended may have left its memory to the pool.
            self.free(pools)
            self.kept = held_by(pools)
        return before

    def free(self, pools: list[TorchPool | CupyPool]) -> None:
        for pool in pools:
            with suppress(Exception):
                pool.free()

    def fault(self) -> str | None:
        """Waits for the case's kernels. Gives the error if one has spoiled the context."""
        if not hasattr(os, "RTLD_NOLOAD"):
            return None
        import ctypes

        with suppress(Exception):
            if self.has_cuda_context() and (status := self.cuda.cuCtxSynchronize()) in STICKY:
                name = ctypes.c_char_p()
                self.cuda.cuGetErrorName(status, ctypes.byref(name))
                return f"{(name.value or b'CUDA error').decode()} ({status})"
        with suppress(Exception):
            self.hip = self.hip or started_hip()
            if self.hip and (status := self.hip.hipDeviceSynchronize()) in STICKY:
                self.hip.hipGetErrorString.restype = ctypes.c_char_p
                return f"{self.hip.hipGetErrorString(status).decode()} ({status})"
        return None

    def has_cuda_context(self) -> bool:
        import ctypes

        self.cuda = self.cuda or loaded("libcuda.so.1")
        context = ctypes.c_void_p()
        get = getattr(self.cuda, "cuCtxGetCurrent", None)
        return get is not None and get(ctypes.byref(context)) == 0 and bool(context.value)


def held_by(pools: list[TorchPool | CupyPool]) -> int:
    total = 0
    for pool in pools:
        with suppress(Exception):
            total += pool.held()
    return total


def loaded(library: str) -> Any:
    """The library, if the process has it already."""
    import ctypes

    try:
        return ctypes.CDLL(library, mode=os.RTLD_NOLOAD)
    except (AttributeError, OSError):
        return None


def started_hip() -> Any:
    """The HIP runtime, if this process is known to AMD's driver."""
    driver = os.environ.get("RLIT_KFD_ROOT", "/sys/class/kfd/kfd")
    if not os.path.exists(driver):
        return None
    # In a container the driver lists the process under another id.
    files = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
    if not os.path.exists(f"{driver}/proc/{os.getpid()}") and "/dev/kfd" not in files:
        return None
    names = ("libamdhip64.so" + ending for ending in ("", ".7", ".6", ".5"))
    return next(filter(None, map(loaded, names)), None)
