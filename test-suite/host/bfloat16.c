// Narrowing a float to bfloat16 rounds to nearest, and a tie goes to the even neighbour.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include <stdint.h>
#include <stdio.h>
#include <string.h>

static unsigned narrow(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

int main(void) {
  // CHECK: one: 0x[[#%x,ONE:]]
  printf("one: 0x%x\n", narrow(1.0f));
  // CHECK-NEXT: tie down: 0x[[#ONE]]
  printf("tie down: 0x%x\n", narrow(1.0f + 1.0f / 256));
  // CHECK-NEXT: tie up: 0x[[#ONE+2]]
  printf("tie up: 0x%x\n", narrow(1.0f + 3.0f / 256));
  // CHECK-NEXT: pi: 0x4049
  printf("pi: 0x%x\n", narrow(3.14159265f));
  return 0;
}
