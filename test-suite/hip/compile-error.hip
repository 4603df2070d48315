// A kernel may not call a host function.
//
// RUN: not %{build} -c -o %t.o 2>&1 | FileCheck %s

#include <hip/hip_runtime.h>

int only_on_the_host() { return 1; }

// CHECK: compile-error.hip{{.}}[[@LINE+1]]{{.*}}error{{.*}}only_on_the_host
__global__ void kernel(int *out) { *out = only_on_the_host(); }
