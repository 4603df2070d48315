// What the CUDA tests share.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

// Prints the runtime's own words, by which rlit knows a full or failed card.
#define MUST(call)                                                                                 \
  do {                                                                                             \
    cudaError_t status = (call);                                                                   \
    if (status != cudaSuccess) {                                                                   \
      std::fprintf(stderr, "%s:%d: %s: %s\n", __FILE__, __LINE__, cudaGetErrorName(status),        \
                   cudaGetErrorString(status));                                                    \
      std::exit(1);                                                                                \
    }                                                                                              \
  } while (0)

template <typename T> T *to_device(const std::vector<T> &values) {
  T *copy;
  MUST(cudaMalloc(&copy, values.size() * sizeof(T)));
  MUST(cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return copy;
}

// Waits for the kernels so far, and fails if one of them did.
template <typename T> std::vector<T> to_host(const T *device, size_t count) {
  MUST(cudaGetLastError());
  std::vector<T> values(count);
  MUST(cudaMemcpy(values.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}
