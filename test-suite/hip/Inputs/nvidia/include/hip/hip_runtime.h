// The HIP names that these tests use, as CUDA's. It stands in for AMD's headers where those do not compile with the
// CUDA at hand, and says nothing about AMD's runtime:
//
//   HIP_PLATFORM=nvidia HIP_PATH=$PWD/test-suite/hip/Inputs/nvidia rlit --backend hip test-suite/hip
#pragma once

#include <cuda_runtime.h>

#define hipDeviceGetPCIBusId cudaDeviceGetPCIBusId
#define hipDeviceSynchronize cudaDeviceSynchronize
#define hipError_t cudaError_t
#define hipEventCreate cudaEventCreate
#define hipEventRecord cudaEventRecord
#define hipEvent_t cudaEvent_t
#define hipGetDeviceCount cudaGetDeviceCount
#define hipGetErrorName cudaGetErrorName
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipLaunchKernel cudaLaunchKernel
#define hipMalloc cudaMalloc
#define hipMemGetInfo cudaMemGetInfo
#define hipMemcpy cudaMemcpy
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipMemcpyPeer cudaMemcpyPeer
#define hipMemset cudaMemset
#define hipSetDevice cudaSetDevice
#define hipStreamCreate cudaStreamCreate
#define hipStreamSynchronize cudaStreamSynchronize
#define hipStreamWaitEvent cudaStreamWaitEvent
#define hipStream_t cudaStream_t
#define hipSuccess cudaSuccess
