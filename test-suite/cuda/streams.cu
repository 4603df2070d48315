// Four streams each copy in, square and copy out a quarter of a pinned buffer.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

__global__ void square(int *values) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  values[i] *= values[i];
}

int main() {
  const int part = 8192, n = 4 * part;
  int *host, *device;
  MUST(cudaMallocHost(&host, n * sizeof(int)));
  MUST(cudaMalloc(&device, n * sizeof(int)));
  for (int i = 0; i < n; ++i)
    host[i] = i;

  for (int start = 0; start < n; start += part) {
    cudaStream_t stream;
    MUST(cudaStreamCreate(&stream));
    MUST(cudaMemcpyAsync(device + start, host + start, part * sizeof(int), cudaMemcpyHostToDevice, stream));
    square<<<part / 256, 256, 0, stream>>>(device + start);
    MUST(cudaMemcpyAsync(host + start, device + start, part * sizeof(int), cudaMemcpyDeviceToHost, stream));
  }
  MUST(cudaDeviceSynchronize());

  int wrong = 0;
  for (int i = 0; i < n; ++i)
    wrong += host[i] != i * i;
  // CHECK: wrong = 0
  std::printf("wrong = %d\n", wrong);
  return wrong != 0;
}
