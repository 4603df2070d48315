#pragma once

#include "common.h"
#include "rlit_skip.h"

// Skips the test if a program that rlit does not know of has just taken the memory.
inline void fill_and_report(size_t gib) {
  const size_t bytes = gib << 30;
  rlit_skip_unless_free(bytes);
  char *block;
  MUST(cudaMalloc(&block, bytes));
  MUST(cudaMemset(block, 7, bytes));
  std::printf("%zu GiB: first = %d, last = %d\n", gib, to_host(block, 1)[0], to_host(block + bytes - 1, 1)[0]);
}
