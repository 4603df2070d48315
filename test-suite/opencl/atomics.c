// A reduction by atomics, from every work-item of every group.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

static const char *source = "kernel void work(global int *results) {"
                            "  int i = get_global_id(0);"
                            "  atomic_add(&results[0], i);"
                            "  atomic_max(&results[1], i);"
                            "}";

int main(void) {
  cl_int results[2] = {0};
  start();
  run(source, results, sizeof results, 8192, 64);
  // CHECK: sum = 33550336, highest = 8191
  printf("sum = %d, highest = %d\n", results[0], results[1]);
  return 0;
}
