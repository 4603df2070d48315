// With no card, a program must get an error from the runtime, and not a crash or a pointer.
//
// REQUIRES: no-device
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

int main() {
  int cards = 0;
  void *block = nullptr;
  // CHECK: count fails: 1, cards = 0
  bool failed = hipGetDeviceCount(&cards) != hipSuccess;
  std::printf("count fails: %d, cards = %d\n", failed, cards);
  // CHECK-NEXT: allocation fails: 1, null: 1
  failed = hipMalloc(&block, 16) != hipSuccess;
  std::printf("allocation fails: %d, null: %d\n", failed, block == nullptr);
}
