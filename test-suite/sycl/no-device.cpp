// With no device, asking for a GPU must throw an exception that the program can catch.
//
// REQUIRES: no-device
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include <sycl/sycl.hpp>

#include <cstdio>

int main() {
  try {
    sycl::queue queue(sycl::gpu_selector_v);
    std::printf("got a GPU\n");
  } catch (const sycl::exception &error) {
    // CHECK: refused by the runtime: 1
    std::printf("refused by the runtime: %d\n", error.code() == sycl::errc::runtime);
  }
}
