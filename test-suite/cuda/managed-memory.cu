// The card follows pointers that the host wrote, with no copy in between.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s

#include "Inputs/common.h"

struct Node {
  int value;
  Node *next;
};

__global__ void accumulate(Node *node) {
  for (; node->next; node = node->next)
    node->next->value += node->value;
}

int main() {
  const int n = 100;
  Node *nodes;
  MUST(cudaMallocManaged(&nodes, n * sizeof(Node)));
  for (int i = 0; i < n; ++i)
    nodes[i] = Node{i + 1, i + 1 < n ? &nodes[i + 1] : nullptr};
  accumulate<<<1, 1>>>(nodes);
  MUST(cudaGetLastError());
  MUST(cudaDeviceSynchronize());
  // CHECK: last = 5050
  std::printf("last = %d\n", nodes[n - 1].value);
}
