// A running total within one block, in shared memory whose size the launch gives.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

__global__ void scan(int *values) {
  extern __shared__ int totals[];
  unsigned me = threadIdx.x;
  totals[me] = values[me];
  for (unsigned gap = 1; gap < blockDim.x; gap *= 2) {
    __syncthreads();
    int left = me >= gap ? totals[me - gap] : 0;
    __syncthreads();
    totals[me] += left;
  }
  values[me] = totals[me];
}

int main() {
  const int n = 500;
  int *values = to_device(std::vector<int>(n, 2));
  scan<<<1, n, n * sizeof(int)>>>(values);

  int wrong = 0, expected = 0;
  for (int total : to_host(values, n))
    wrong += total != (expected += 2);
  // CHECK: wrong = 0
  std::printf("wrong = %d\n", wrong);
  return wrong != 0;
}
