// A device has memory of its own: the host sees a change only after an update. On the host there is one copy.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s --check-prefixes=CHECK,%if openmp %{DEVICE%} %else %{HOST%}

#include "Inputs/common.h"

int main(void) {
  require_right_place();
  int value = 1;
#pragma omp target data map(to : value)
  {
#pragma omp target map(value)
    value += 10;
    // DEVICE: before the update: 1{{$}}
    // HOST: before the update: 11
    printf("before the update: %d\n", value);
#pragma omp target update from(value)
    // CHECK: after the update: 11
    printf("after the update: %d\n", value);
  }
  return 0;
}
