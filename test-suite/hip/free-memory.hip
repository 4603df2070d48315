// Watches the free memory, which a neighbour would disturb, so it asks for the card alone.
//
// REQUIRES: gpu-exclusive, gpu-mem>=1GiB
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

long long free_mib() {
  size_t available, total;
  MUST(hipMemGetInfo(&available, &total));
  return available >> 20;
}

int main() {
  int cards;
  MUST(hipGetDeviceCount(&cards));
  // CHECK: cards = 1
  std::printf("cards = %d\n", cards);

  // The first allocation also pays for the runtime's start-up.
  to_device(std::vector<int>(1));
  long long before = free_mib();
  void *block;
  MUST(hipMalloc(&block, 512 << 20));
  long long taken = before - free_mib();
  // CHECK-NEXT: about 512 MiB taken: yes
  std::printf("about 512 MiB taken: %s (%lld)\n", std::llabs(taken - 512) <= 64 ? "yes" : "no", taken);
}
