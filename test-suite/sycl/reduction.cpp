// A reduction into shared memory, on a device of the kind that the target names.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s -DKIND=%if gpu %{gpu%} %else %{cpu%}

#include <sycl/sycl.hpp>

#include <cstdio>

int main() {
  sycl::queue queue;
  // CHECK: on a [[KIND]]
  std::printf("on a %s\n", queue.get_device().is_gpu() ? "gpu" : "cpu");

  int *sum = sycl::malloc_shared<int>(1, queue);
  *sum = 0;
  auto add = [](sycl::id<1> i, auto &total) { total += int(i[0]) + 1; };
  queue.parallel_for(sycl::range<1>(10000), sycl::reduction(sum, sycl::plus<int>()), add).wait_and_throw();
  // CHECK-NEXT: sum = 50005000
  std::printf("sum = %d\n", *sum);
  sycl::free(sum, queue);
}
