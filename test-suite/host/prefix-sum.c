// The two-sweep parallel scan, step by step, against a running total.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include <stdio.h>

enum { N = 1024 };

int main(void) {
  int input[N], scan[N];
  for (int i = 0; i < N; ++i)
    input[i] = scan[i] = i % 7;

  for (int step = 1; step < N; step *= 2)
    for (int i = 2 * step - 1; i < N; i += 2 * step)
      scan[i] += scan[i - step];
  scan[N - 1] = 0;
  for (int step = N / 2; step > 0; step /= 2)
    for (int i = 2 * step - 1; i < N; i += 2 * step) {
      int left = scan[i - step];
      scan[i - step] = scan[i];
      scan[i] += left;
    }

  int total = 0, wrong = 0;
  for (int i = 0; i < N; total += input[i++])
    wrong += scan[i] != total;
  // CHECK: wrong = 0, total = 3067
  printf("wrong = %d, total = %d\n", wrong, total);
  return wrong != 0;
}
