// Each work-group counts in local memory, and then adds its count to the whole with one atomic.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include <sycl/sycl.hpp>

#include <cstdio>

template <sycl::memory_scope Scope> using Counter = sycl::atomic_ref<int, sycl::memory_order::relaxed, Scope>;

int main() {
  sycl::queue queue;
  int *odd = sycl::malloc_shared<int>(1, queue);
  *odd = 0;
  queue.submit([&](sycl::handler &group) {
    sycl::local_accessor<int> count(1, group);
    group.parallel_for(sycl::nd_range<1>(4096, 64), [=](sycl::nd_item<1> item) {
      bool first = item.get_local_id(0) == 0;
      if (first)
        count[0] = 0;
      sycl::group_barrier(item.get_group());
      Counter<sycl::memory_scope::work_group>(count[0]).fetch_add(int(item.get_global_id(0) % 2));
      sycl::group_barrier(item.get_group());
      if (first)
        Counter<sycl::memory_scope::device>(*odd).fetch_add(count[0]);
    });
  });
  queue.wait_and_throw();
  // CHECK: odd = 2048
  std::printf("odd = %d\n", *odd);
  sycl::free(odd, queue);
}
