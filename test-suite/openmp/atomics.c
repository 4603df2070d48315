// Many threads count into few bins, and no update is lost.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

int main(void) {
  require_right_place();
  int bins[5] = {0};
#pragma omp target teams distribute parallel for map(bins)
  for (int i = 0; i < 50000; ++i) {
#pragma omp atomic update
    ++bins[i % 5];
  }
  // CHECK-COUNT-5: bin = 10000
  for (int i = 0; i < 5; ++i)
    printf("bin = %d\n", bins[i]);
  return 0;
}
