// Each work-group reverses its part through local memory, which takes a barrier.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

static const char *source = "kernel void work(global int *values) {"
                            "  local int part[4];"
                            "  part[get_local_id(0)] = values[get_global_id(0)];"
                            "  barrier(CLK_LOCAL_MEM_FENCE);"
                            "  values[get_global_id(0)] = part[3 - get_local_id(0)];"
                            "}";

int main(void) {
  cl_int values[] = {1, 2, 3, 4, 5, 6, 7, 8};
  start();
  run(source, values, sizeof values, 8, 4);
  // CHECK: 4 3 2 1 8 7 6 5
  for (int i = 0; i < 8; ++i)
    printf("%d ", values[i]);
  return 0;
}
