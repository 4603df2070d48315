// c = a + b, spread over teams and threads.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

enum { N = 100000 };
static int a[N], b[N], c[N];

int main(void) {
  require_right_place();
  for (int i = 0; i < N; ++i) {
    a[i] = i;
    b[i] = 2 * i;
  }
#pragma omp target teams distribute parallel for map(to : a, b) map(from : c)
  for (int i = 0; i < N; ++i)
    c[i] = a[i] + b[i];

  int wrong = 0;
  for (int i = 0; i < N; ++i)
    wrong += c[i] != 3 * i;
  // CHECK: wrong = 0, last = 299997
  printf("wrong = %d, last = %d\n", wrong, c[N - 1]);
  return wrong != 0;
}
