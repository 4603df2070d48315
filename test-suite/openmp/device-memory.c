// Memory that is allocated on the device by hand, and reached through a device pointer.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

enum { N = 256 };

int main(void) {
  require_right_place();
  int host = omp_get_initial_device(), device = OFFLOAD ? omp_get_default_device() : host;
  int squares[N], *memory = omp_target_alloc(sizeof squares, device);
#pragma omp target parallel for is_device_ptr(memory)
  for (int i = 0; i < N; ++i)
    memory[i] = i * i;
  int status = omp_target_memcpy(squares, memory, sizeof squares, 0, 0, host, device);
  omp_target_free(memory, device);
  // CHECK: status = 0, last = 65025
  printf("status = %d, last = %d\n", status, squares[N - 1]);
  return status;
}
