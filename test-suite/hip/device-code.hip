// Checks the assembly for the card, which takes a compiler but no device.
//
// REQUIRES: vendor-amd
// RUN: %{build} --cuda-device-only -S -o %t.s
// RUN: FileCheck %s --input-file %t.s

#include <hip/hip_runtime.h>

// CHECK: .amdgcn_target "amdgcn-amd-amdhsa--gfx
// CHECK-LABEL: saxpy:
// CHECK: v_{{(fma|fmac|mad|mac)}}_f32
// CHECK: s_endpgm
extern "C" __global__ void saxpy(float a, const float *x, float *y) {
  y[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
}
