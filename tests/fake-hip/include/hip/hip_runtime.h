// Enough of HIP's header for a plain C++ compiler to build the program of `--check-devices` against the fake runtime.
#pragma once

#include <string.h>

#define __global__

typedef int hipError_t;
enum { hipSuccess, hipMemcpyDeviceToHost };

struct dim3 {
  explicit dim3(int) {}
};

extern "C" {
hipError_t hipGetDeviceCount(int *);
hipError_t hipDeviceGetPCIBusId(char *, int, int);
hipError_t hipMalloc(void **, size_t);
hipError_t hipDeviceSynchronize();
const char *hipGetErrorName(hipError_t);
const char *hipGetErrorString(hipError_t);
}

// Only the first bytes of a fake allocation exist, so filling one does nothing.
inline hipError_t hipMemset(void *, int, size_t) { return hipDeviceSynchronize(); }

inline hipError_t hipMemcpy(void *to, const void *from, size_t bytes, int) {
  memcpy(to, from, bytes);
  return hipDeviceSynchronize();
}

// Calls a kernel that takes one pointer, once and on the CPU.
inline hipError_t hipLaunchKernel(const void *kernel, dim3, dim3, void **arguments, size_t, void *) {
  ((void (*)(void *))kernel)(*(void **)arguments[0]);
  return hipDeviceSynchronize();
}
