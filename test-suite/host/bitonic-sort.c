// A sorting network of the kind that GPUs use sorts every input of zeros and ones, and so every input.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include <stdio.h>

enum { N = 16 };

static void sort(int *v) {
  for (int size = 2; size <= N; size *= 2)
    for (int gap = size / 2; gap > 0; gap /= 2)
      for (int i = 0; i < N; ++i) {
        int j = i ^ gap;
        if (j > i && (v[i] > v[j]) == !(i & size)) {
          int kept = v[i];
          v[i] = v[j];
          v[j] = kept;
        }
      }
}

int main(void) {
  int sorted = 0;
  for (int bits = 0; bits < 1 << N; ++bits) {
    int v[N], ones = 0, good = 1;
    for (int i = 0; i < N; ++i)
      ones += v[i] = bits >> i & 1;
    sort(v);
    for (int i = 0; i < N; ++i)
      good &= v[i] == (i >= N - ones);
    sorted += good;
  }
  // CHECK: sorted 65536 of 65536
  printf("sorted %d of %d\n", sorted, 1 << N);
  return 0;
}
