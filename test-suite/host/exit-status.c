// A program that must refuse bad input, and one way in which it must crash.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out 1000 256 | FileCheck %s --check-prefix=GOOD
// RUN: %{run} not %t.out 1000 0 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: %{run} not --crash %t.out

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  if (argc != 3)
    abort();
  int items = atoi(argv[1]), block = atoi(argv[2]);
  if (block <= 0) {
    // BAD: a block cannot have 0 threads
    fprintf(stderr, "a block cannot have %d threads\n", block);
    return 1;
  }
  // GOOD: 4 blocks
  printf("%d blocks\n", (items + block - 1) / block);
  return 0;
}
