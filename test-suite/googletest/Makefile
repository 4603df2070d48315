# Builds the test program for HIP (the default) or CUDA. It needs GoogleTest.
HIP_ARCH ?= gfx90a
CUDA_ARCH ?= sm_80

hip: HipTests
cuda: CudaTests

HipTests: scale.cpp
	hipcc -std=c++17 -O2 --offload-arch=$(HIP_ARCH) $< -o $@ -lgtest_main -lgtest -pthread

CudaTests: scale.cpp
	nvcc -std=c++17 -O2 -arch=$(CUDA_ARCH) -x cu $< -o $@ -lgtest_main -lgtest

.PHONY: hip cuda
