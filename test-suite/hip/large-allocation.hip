// Indices past 4 GiB. rlit keeps the memory free of other tests; the header covers other programs.
//
// REQUIRES: gpu-mem>=5GiB
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"
#include "rlit_skip.h"

__global__ void fill(size_t *words, size_t count) {
  size_t stride = size_t(gridDim.x) * blockDim.x;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += stride)
    words[i] = i;
}

int main() {
  const size_t bytes = size_t(5) << 30, count = bytes / sizeof(size_t);
  rlit_skip_unless_free(bytes);
  size_t *words;
  MUST(hipMalloc(&words, bytes));
  fill<<<1024, 256>>>(words, count);
  // CHECK: middle = 335544320, last = 671088639
  std::printf("middle = %zu, last = %zu\n", to_host(words + count / 2, 1)[0], to_host(words + count - 1, 1)[0]);
}
