// A kernel that does not compile is refused at run time, with a log that names the cause.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

int main(void) {
  start();
  // CHECK: never_declared
  cl_program program = build("kernel void work(global int *out) { *out = never_declared; }");
  // CHECK: refused: 1
  printf("refused: %d\n", program == NULL);
  return 0;
}
