/* The program under test: how many blocks a kernel launch needs. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  long size = argc == 3 ? atol(argv[2]) : 0;
  if (size <= 0) {
    fputs("usage: blocks ITEMS BLOCK-SIZE\n", stderr);
    return 2;
  }
  printf("%ld blocks\n", (atol(argv[1]) + size - 1) / size);
  return 0;
}
