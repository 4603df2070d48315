// Checks the PTX for the arch in use, which takes a compiler but no device.
//
// RUN: %{build} --ptx -o %t.ptx
// RUN: FileCheck %s --input-file %t.ptx -DARCH=%{arch}

// CHECK: .target [[ARCH]]
// CHECK-LABEL: .entry saxpy
// CHECK: fma.rn.f32
// CHECK: st.global
extern "C" __global__ void saxpy(float a, const float *x, float *y) {
  y[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
}
