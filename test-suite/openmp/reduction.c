// Two reductions in one loop, across teams.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

int main(void) {
  require_right_place();
  long long sum = 0;
  int highest = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) reduction(max : highest) map(sum, highest)
  for (int i = 1; i <= 100000; ++i) {
    sum += i;
    if (i % 977 > highest)
      highest = i % 977;
  }
  // CHECK: sum = 5000050000, highest = 976
  printf("sum = %lld, highest = %d\n", sum, highest);
  return 0;
}
