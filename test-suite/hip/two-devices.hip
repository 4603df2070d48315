// Data made on one card is finished on another. The test sees exactly the two that it leased.
//
// REQUIRES: gpu-count>=2
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

__global__ void twice(int *values) { values[threadIdx.x] *= 2; }

int main() {
  int cards;
  MUST(hipGetDeviceCount(&cards));
  // CHECK: cards = 2
  std::printf("cards = %d\n", cards);

  int *first = to_device(std::vector<int>(64, 3));
  twice<<<1, 64>>>(first);
  MUST(hipDeviceSynchronize());
  MUST(hipSetDevice(1));
  int *second = to_device(std::vector<int>(64));
  MUST(hipMemcpyPeer(second, 1, first, 0, 64 * sizeof(int)));
  twice<<<1, 64>>>(second);
  // CHECK-NEXT: value = 12
  std::printf("value = %d\n", to_host(second, 64)[63]);
}
