// A matrix is transposed tile by tile through shared memory.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

const int TILE = 16, SIDE = 8 * TILE;

__global__ void transpose(const int *in, int *out) {
  __shared__ int tile[TILE][TILE + 1];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = in[(blockIdx.y * TILE + y) * SIDE + blockIdx.x * TILE + x];
  __syncthreads();
  out[(blockIdx.x * TILE + y) * SIDE + blockIdx.y * TILE + x] = tile[x][y];
}

int main() {
  std::vector<int> in(SIDE * SIDE);
  for (int i = 0; i < SIDE * SIDE; ++i)
    in[i] = i;
  int *result = to_device(std::vector<int>(in.size()));
  transpose<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE)>>>(to_device(in), result);

  std::vector<int> out = to_host(result, in.size());
  int wrong = 0;
  for (int i = 0; i < SIDE * SIDE; ++i)
    wrong += out[i] != in[i % SIDE * SIDE + i / SIDE];
  // CHECK: wrong = 0
  std::printf("wrong = %d\n", wrong);
  return wrong != 0;
}
