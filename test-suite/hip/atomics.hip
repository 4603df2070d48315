// Many threads count into few bins, and no update is lost.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

__global__ void count(unsigned *bins, unsigned *highest) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&bins[i % 4], 1u);
  atomicMax(highest, i);
}

int main() {
  unsigned *bins = to_device(std::vector<unsigned>(4));
  unsigned *highest = to_device(std::vector<unsigned>(1));
  count<<<400, 250>>>(bins, highest);
  // CHECK-COUNT-4: bin = 25000
  for (unsigned bin : to_host(bins, 4))
    std::printf("bin = %u\n", bin);
  // CHECK-NEXT: highest = 99999
  std::printf("highest = %u\n", to_host(highest, 1)[0]);
}
