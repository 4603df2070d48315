// The CPU reference for the device versions: c = a + b, every element checked.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include <stdio.h>

enum { N = 100000 };
static float a[N], b[N], c[N];

int main(void) {
  for (int i = 0; i < N; ++i) {
    a[i] = (float)i;
    b[i] = 2.0f * (float)i;
  }
  for (int i = 0; i < N; ++i)
    c[i] = a[i] + b[i];

  int wrong = 0;
  for (int i = 0; i < N; ++i)
    wrong += c[i] != 3.0f * (float)i;
  // CHECK: wrong = 0, last = 299997
  printf("wrong = %d, last = %.0f\n", wrong, c[N - 1]);
  return wrong != 0;
}
