// An event makes one stream wait for another: (3 + 4) * 5, never 3 * 5 + 4.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

__global__ void add(int *values, int term) { values[blockIdx.x * blockDim.x + threadIdx.x] += term; }
__global__ void scale(int *values, int factor) { values[blockIdx.x * blockDim.x + threadIdx.x] *= factor; }

int main() {
  const int n = 1 << 20;
  int *values = to_device(std::vector<int>(n, 3));
  hipStream_t first, second;
  hipEvent_t added;
  MUST(hipStreamCreate(&first));
  MUST(hipStreamCreate(&second));
  MUST(hipEventCreate(&added));

  add<<<n / 256, 256, 0, first>>>(values, 4);
  MUST(hipEventRecord(added, first));
  MUST(hipStreamWaitEvent(second, added, 0));
  scale<<<n / 256, 256, 0, second>>>(values, 5);
  MUST(hipStreamSynchronize(second));

  int wrong = 0;
  for (int value : to_host(values, n))
    wrong += value != 35;
  // CHECK: wrong = 0
  std::printf("wrong = %d\n", wrong);
  return wrong != 0;
}
