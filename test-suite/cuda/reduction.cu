// A dot product: each warp adds up by shuffles, and its first lane adds to the total.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

__global__ void dot(const unsigned *a, const unsigned *b, unsigned long long *total) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned long long product = (unsigned long long)a[i] * b[i];
  for (int gap = 16; gap > 0; gap /= 2)
    product += __shfl_down_sync(0xffffffffu, product, gap);
  if (threadIdx.x % 32 == 0)
    atomicAdd(total, product);
}

int main() {
  std::vector<unsigned> values(4096);
  for (unsigned i = 0; i < values.size(); ++i)
    values[i] = i + 1;
  unsigned *device = to_device(values);
  unsigned long long *total = to_device(std::vector<unsigned long long>(1));
  dot<<<16, 256>>>(device, device, total);
  // The squares up to n add up to n (n + 1) (2n + 1) / 6.
  // CHECK: total = 22914881536
  std::printf("total = %llu\n", to_host(total, 1)[0]);
}
