// Each block halves its values in shared memory until one sum is left.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

const int BLOCK = 256;

__global__ void sum_blocks(const long long *values, long long *sums) {
  __shared__ long long partial[BLOCK];
  int me = threadIdx.x;
  partial[me] = values[blockIdx.x * BLOCK + me];
  for (int half = BLOCK / 2; half > 0; half /= 2) {
    __syncthreads();
    if (me < half)
      partial[me] += partial[me + half];
  }
  if (me == 0)
    sums[blockIdx.x] = partial[0];
}

int main() {
  std::vector<long long> values(BLOCK * BLOCK);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = i + 1;
  long long *sums = to_device(std::vector<long long>(BLOCK));
  long long *total = to_device(std::vector<long long>(1));
  sum_blocks<<<BLOCK, BLOCK>>>(to_device(values), sums);
  sum_blocks<<<1, BLOCK>>>(sums, total);
  // CHECK: total = 2147516416
  std::printf("total = %lld\n", to_host(total, 1)[0]);
}
