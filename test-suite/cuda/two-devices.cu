// Each of two cards works on its own half. The test sees exactly the two that it leased.
//
// REQUIRES: gpu-count>=2
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

__global__ void sum_from(int start, int *sum) { atomicAdd(sum, start + int(threadIdx.x)); }

int main() {
  int cards, total = 0;
  MUST(cudaGetDeviceCount(&cards));
  for (int card = 0; card < cards; ++card) {
    MUST(cudaSetDevice(card));
    int *sum = to_device(std::vector<int>(1));
    sum_from<<<1, 50>>>(1 + 50 * card, sum);
    total += to_host(sum, 1)[0];
  }
  // CHECK: cards = 2, total = 5050
  std::printf("cards = %d, total = %d\n", cards, total);
}
