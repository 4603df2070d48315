// Target regions that do not wait still keep the order of their dependences: (3 + 4) * 5.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

int main(void) {
  require_right_place();
  int value = 3;
#pragma omp target map(value) depend(out : value) nowait
  value += 4;
#pragma omp target map(value) depend(inout : value) nowait
  value *= 5;
#pragma omp taskwait
  // CHECK: value = 35
  printf("value = %d\n", value);
  return 0;
}
