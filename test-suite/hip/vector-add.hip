// c = a + b, with a last block that is not full.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

__global__ void add(const float *a, const float *b, float *c, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    c[i] = a[i] + b[i];
}

int main() {
  const int n = 100000;
  std::vector<float> a(n), b(n);
  for (int i = 0; i < n; ++i) {
    a[i] = i;
    b[i] = 2 * i;
  }
  float *sum = to_device(std::vector<float>(n));
  add<<<(n + 255) / 256, 256>>>(to_device(a), to_device(b), sum, n);

  std::vector<float> c = to_host(sum, n);
  int wrong = 0;
  for (int i = 0; i < n; ++i)
    wrong += c[i] != 3 * i;
  // CHECK: wrong = 0, last = 299997
  std::printf("wrong = %d, last = %.0f\n", wrong, c[n - 1]);
  return wrong != 0;
}
