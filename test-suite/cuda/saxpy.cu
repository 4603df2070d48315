// y = a * x + y, in a loop that strides over the grid.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

__global__ void saxpy(float a, const float *x, float *y, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    y[i] += a * x[i];
}

int main() {
  int cards;
  MUST(cudaGetDeviceCount(&cards));
  // CHECK: cards = 1
  std::printf("cards = %d\n", cards);

  const int n = 1000003;
  std::vector<float> x(n);
  for (int i = 0; i < n; ++i)
    x[i] = float(i);
  float *y = to_device(std::vector<float>(n, 1.0f));
  saxpy<<<64, 128>>>(2.0f, to_device(x), y, n);

  int wrong = 0, i = 0;
  for (float value : to_host(y, n))
    wrong += value != float(2 * i++ + 1);
  // CHECK-NEXT: wrong = 0
  std::printf("wrong = %d\n", wrong);
  return wrong != 0;
}
