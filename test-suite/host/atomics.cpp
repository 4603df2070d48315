// Threads that share a counter lose no update. They may report in any order.
//
// RUN: %{build} -std=c++11 -pthread -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include <atomic>
#include <cstdio>
#include <thread>

int main() {
  std::atomic<int> counter(0);
  auto work = [&](int id) {
    for (int i = 0; i < 50000; ++i)
      counter.fetch_add(1, std::memory_order_relaxed);
    std::printf("thread %d done\n", id);
  };
  // CHECK-DAG: thread 0 done
  // CHECK-DAG: thread 1 done
  // CHECK-DAG: thread 2 done
  std::thread threads[] = {std::thread(work, 0), std::thread(work, 1), std::thread(work, 2)};
  for (auto &thread : threads)
    thread.join();
  // CHECK: counter = 150000
  std::printf("counter = %d\n", counter.load());
}
