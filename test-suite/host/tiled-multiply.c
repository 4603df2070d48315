// One source, built twice: a tiled matrix product must not depend on the tile size.
//
// DEFINE: %{tile} = 4
// DEFINE: %{compile} = %{build} -DTILE=%{tile} -o %t.%{tile}
// RUN: %{compile}
// RUN: %{run} %t.%{tile} | FileCheck %s -DTILE=%{tile}
// REDEFINE: %{tile} = 7
// RUN: %{compile}
// RUN: %{run} %t.%{tile} | FileCheck %s -DTILE=%{tile}

#include <stdio.h>

enum { N = 30 };
static int a[N][N], b[N][N], c[N][N];

int main(void) {
  for (int i = 0; i < N; ++i)
    for (int j = 0; j < N; ++j) {
      a[i][j] = i - j;
      b[i][j] = i * j % 5;
    }
  for (int start = 0; start < N; start += TILE)
    for (int i = 0; i < N; ++i)
      for (int k = start; k < start + TILE && k < N; ++k)
        for (int j = 0; j < N; ++j)
          c[i][j] += a[i][k] * b[k][j];

  int wrong = 0;
  for (int i = 0; i < N; ++i)
    for (int j = 0; j < N; ++j) {
      int expected = 0;
      for (int k = 0; k < N; ++k)
        expected += a[i][k] * b[k][j];
      wrong += c[i][j] != expected;
    }
  // CHECK: tile [[TILE]]: wrong = 0
  printf("tile %d: wrong = %d\n", TILE, wrong);
  return wrong != 0;
}
