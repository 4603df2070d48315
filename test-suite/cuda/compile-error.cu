// A kernel cannot return a value.
//
// RUN: not %{build} -c -o %t.o 2>&1 | FileCheck %s

// CHECK: compile-error.cu{{.}}[[@LINE+1]]{{.*}}error{{.*}}void
__global__ int kernel() { return 1; }
