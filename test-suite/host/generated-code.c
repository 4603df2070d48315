// Checks the assembly: the optimiser must fold this loop to its value.
//
// RUN: %{build} -S -o - | FileCheck %s

// CHECK-LABEL: sum_to_ten:
// CHECK: {{[$# ](55|0x37)}}
int sum_to_ten(void) {
  int sum = 0;
  for (int i = 1; i <= 10; ++i)
    sum += i;
  return sum;
}
