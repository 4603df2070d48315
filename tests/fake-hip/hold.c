// hold SIZE TIME: takes SIZE of memory on every card that it can see, keeps it for TIME, and gives it back.
//
// SIZE is bytes, or a number with K, M, G or T. TIME is seconds, or @FILE to wait until that file exists.
// It prints `holding SIZE on card N` for each card, or the runtime's error, with exit status 1.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int hipGetDeviceCount(int *);
int hipSetDevice(int);
int hipMalloc(void **, size_t);
int hipFree(void *);
const char *hipGetErrorString(int);
int fakeHipCardNumber(int);

static void check(int status) {
  if (status) {
    fprintf(stderr, "hold: %s\n", hipGetErrorString(status));
    exit(1);
  }
}

static void rest(double seconds) {
  struct timespec time = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
  nanosleep(&time, NULL);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: hold SIZE SECONDS|@FILE\n", stderr);
    return 2;
  }
  char *unit;
  double size = strtod(argv[1], &unit);
  for (const char *units = "KMGT"; *unit && strchr(units, *unit); units++)
    size *= 1024;

  int count;
  void *blocks[64];
  check(hipGetDeviceCount(&count));
  for (int device = 0; device < count; device++) {
    check(hipSetDevice(device));
    check(hipMalloc(&blocks[device], (size_t)size));
    printf("holding %s on card %d\n", argv[1], fakeHipCardNumber(device));
  }
  fflush(stdout);

  if (argv[2][0] != '@')
    rest(atof(argv[2]));
  // Gives up after two minutes, so that a failed test leaves nothing behind for long.
  for (int turn = 0; argv[2][0] == '@' && access(argv[2] + 1, F_OK); turn++) {
    if (turn == 12000)
      return 3;
    rest(0.01);
  }

  for (int device = 0; device < count; device++) {
    check(hipSetDevice(device));
    check(hipFree(blocks[device]));
  }
  return 0;
}
