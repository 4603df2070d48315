// Built by the compiler that CMake chose.
// RUN: %{build} -o %t
// RUN: %{run} %t | xargs blocks | FileCheck %s
// CHECK: 4 blocks
#include <stdio.h>

int main(void) { printf("%d %d\n", 1 << 10, 1 << 8); }
