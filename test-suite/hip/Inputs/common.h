// What the HIP tests share.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

// Prints the runtime's own words, by which rlit knows a full or failed card.
#define MUST(call)                                                                                 \
  do {                                                                                             \
    hipError_t status = (call);                                                                    \
    if (status != hipSuccess) {                                                                    \
      std::fprintf(stderr, "%s:%d: %s: %s\n", __FILE__, __LINE__, hipGetErrorName(status),         \
                   hipGetErrorString(status));                                                     \
      std::exit(1);                                                                                \
    }                                                                                              \
  } while (0)

template <typename T> T *to_device(const std::vector<T> &values) {
  T *copy;
  MUST(hipMalloc(&copy, values.size() * sizeof(T)));
  MUST(hipMemcpy(copy, values.data(), values.size() * sizeof(T), hipMemcpyHostToDevice));
  return copy;
}

// Waits for the kernels so far, and fails if one of them did.
template <typename T> std::vector<T> to_host(const T *device, size_t count) {
  MUST(hipGetLastError());
  std::vector<T> values(count);
  MUST(hipMemcpy(values.data(), device, count * sizeof(T), hipMemcpyDeviceToHost));
  return values;
}
