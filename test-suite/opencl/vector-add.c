// The third row of a table becomes the sum of the first two.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

static const char *source = "kernel void work(global int *rows) {"
                            "  size_t i = get_global_id(0), n = get_global_size(0);"
                            "  rows[2 * n + i] = rows[i] + rows[n + i];"
                            "}";

enum { N = 4096 };
static cl_int rows[3][N];

int main(void) {
  for (int i = 0; i < N; ++i) {
    rows[0][i] = i;
    rows[1][i] = 2 * i;
  }
  start();
  run(source, rows, sizeof rows, N, 64);

  int wrong = 0;
  for (int i = 0; i < N; ++i)
    wrong += rows[2][i] != 3 * i;
  // CHECK: wrong = 0, last = 12285
  printf("wrong = %d, last = %d\n", wrong, rows[2][N - 1]);
  return wrong != 0;
}
