// Reads its input from a file that is kept in the test itself.
//
// RUN: split-file %s %t
// RUN: %{cc} %t/histogram.c -o %t.out
// RUN: %{run} %t.out < %t/input | FileCheck %s

// CHECK:      0-9: 3
// CHECK-NEXT: 10-19: 1
// CHECK-NEXT: 20-29: 4
// CHECK-NOT:  {{.}}

//--- input
3 25 7 21 12 29 0 20

//--- histogram.c
#include <stdio.h>

int main(void) {
  int bins[3] = {0}, value;
  while (scanf("%d", &value) == 1)
    ++bins[value / 10];
  for (int i = 0; i < 3; ++i)
    printf("%d-%d: %d\n", 10 * i, 10 * i + 9, bins[i]);
  return 0;
}
