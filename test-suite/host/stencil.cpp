// Heat that spreads round a ring is neither made nor lost, and evens out.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include <cmath>
#include <cstdio>
#include <vector>

int main() {
  const int n = 16;
  std::vector<double> now(n), next(n);
  now[0] = 160;
  for (int step = 0; step < 2000; ++step) {
    for (int i = 0; i < n; ++i)
      next[i] = (now[(i + n - 1) % n] + 2 * now[i] + now[(i + 1) % n]) / 4;
    now.swap(next);
  }
  // CHECK-COUNT-16: 10.000000
  for (int i = 0; i < n; ++i)
    std::printf("%f\n", now[i]);
  return std::fabs(now[0] - now[n / 2]) > 1e-9;
}
