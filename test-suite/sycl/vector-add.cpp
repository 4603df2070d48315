// c = a + b with buffers, on the one device that %{run} leaves visible.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include <sycl/sycl.hpp>

#include <cstdio>
#include <vector>

int main() {
  const int n = 100000;
  std::vector<int> a(n), b(n), c(n);
  for (int i = 0; i < n; ++i) {
    a[i] = i;
    b[i] = 2 * i;
  }
  {
    sycl::queue queue;
    sycl::buffer<int> in_a(a.data(), n), in_b(b.data(), n), out(c.data(), n);
    queue.submit([&](sycl::handler &group) {
      sycl::accessor x(in_a, group, sycl::read_only), y(in_b, group, sycl::read_only);
      sycl::accessor sum(out, group, sycl::write_only);
      group.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) { sum[i] = x[i] + y[i]; });
    });
  }
  int wrong = 0;
  for (int i = 0; i < n; ++i)
    wrong += c[i] != 3 * i;
  // CHECK: wrong = 0, last = 299997
  std::printf("wrong = %d, last = %d\n", wrong, c[n - 1]);
  return wrong != 0;
}
