// A float sum of many small terms stalls; carrying the rounding error along keeps it exact.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include <stdio.h>

int main(void) {
  volatile float plain = 16777216.0f, sum = 16777216.0f, lost = 0.0f;
  for (int i = 0; i < 1000; ++i) {
    plain = plain + 1.0f;
    volatile float term = 1.0f - lost;
    volatile float next = sum + term;
    lost = (next - sum) - term;
    sum = next;
  }
  // CHECK: plain = [[#START:]]
  // CHECK-NEXT: compensated = [[#START+1000]]
  printf("plain = %.0f\ncompensated = %.0f\n", plain, sum);
  return 0;
}
