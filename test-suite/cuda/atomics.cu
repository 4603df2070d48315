// Threads claim slots with an atomic counter: each multiple of three is kept exactly once.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

#include <algorithm>

__global__ void keep_multiples(int *kept, int *count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i % 3 == 0)
    kept[atomicAdd(count, 1)] = i;
}

int main() {
  int *slots = to_device(std::vector<int>(30000, -1));
  int *count = to_device(std::vector<int>(1));
  keep_multiples<<<300, 100>>>(slots, count);

  std::vector<int> kept = to_host(slots, to_host(count, 1)[0]);
  std::sort(kept.begin(), kept.end());
  int wrong = 0;
  for (size_t i = 0; i < kept.size(); ++i)
    wrong += kept[i] != int(3 * i);
  // CHECK: kept = 10000, wrong = 0
  std::printf("kept = %zu, wrong = %d\n", kept.size(), wrong);
  return wrong != 0;
}
