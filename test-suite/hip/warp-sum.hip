// The lanes of one warp add up their numbers by shuffles. The answer depends on the card.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s --check-prefix=%if warp-size>=64 %{WIDE%} %else %{NARROW%}

#include "Inputs/common.h"

// NVIDIA's cards have only the shuffle that names its lanes, and older releases of HIP only the one that does not.
#ifdef __HIP_PLATFORM_NVIDIA__
#define SHUFFLE_DOWN(value, gap) __shfl_down_sync(0xffffffff, value, gap)
#else
#define SHUFFLE_DOWN(value, gap) __shfl_down(value, gap)
#endif

__global__ void sum_lanes(int *sum) {
  int value = threadIdx.x + 1;
  for (int gap = warpSize / 2; gap > 0; gap /= 2)
    value += SHUFFLE_DOWN(value, gap);
  if (threadIdx.x == 0)
    *sum = value;
}

int main() {
  int *sum = to_device(std::vector<int>(1));
  sum_lanes<<<1, 64>>>(sum);
  // WIDE: sum = 2080
  // NARROW: sum = 528
  std::printf("sum = %d\n", to_host(sum, 1)[0]);
}
