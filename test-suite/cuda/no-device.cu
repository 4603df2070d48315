// With no card, a launch must give an error that the program can act on. `--device none` runs this anywhere.
//
// REQUIRES: no-device
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

__global__ void nothing() {}

int main() {
  int cards = 0;
  // CHECK: count fails: 1
  std::printf("count fails: %d\n", cudaGetDeviceCount(&cards) != cudaSuccess);
  nothing<<<1, 1>>>();
  // CHECK-NEXT: launch fails: 1
  std::printf("launch fails: %d\n", cudaDeviceSynchronize() != cudaSuccess);
}
