// A tile that does not fit must be refused when it is compiled.
//
// RUN: %{build} -std=c++11 -DSIDE=64 -fsyntax-only
// RUN: not %{build} -std=c++11 -DSIDE=128 -fsyntax-only 2>&1 | FileCheck %s

template <int Side> struct Tile {
  // CHECK: compile-error.cpp:[[@LINE+1]]:{{.*}}the tile does not fit in shared memory
  static_assert(Side * Side * sizeof(float) <= 48 * 1024, "the tile does not fit in shared memory");
  float cells[Side][Side];
};

Tile<SIDE> tile;
