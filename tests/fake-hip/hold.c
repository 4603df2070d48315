// hold SIZE TIME [FAULT]: takes SIZE of memory on every card that it can see, keeps it for TIME, and gives it back.
//
// With HOLD_ON=0,2 it uses only the cards that it numbers so.
// SIZE is bytes, or a number with K, M, G or T. TIME is seconds, @FILE to wait until that file exists, or
// `measured` to wait until rlit has read each card that it can see. `HOLD_ON=none hold 0 measured` does nothing but wait.
// FAULT comes at the end of TIME: `poison` makes this process's calls fail, and `crash` aborts every process on its card.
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
int hipDeviceSynchronize(void);
int fakeHipCardNumber(int);
long fakeHipReadings(void);
void fakeHipPoisonProcess(void);
void fakeHipCrashCard(void);

static void check(int status) {
  if (status) {
    fprintf(stderr, "hold: %s\n", hipGetErrorString(status));
    exit(1);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

// Calls the runtime all the while, so that a fault of the card aborts the process as soon as it happens.
static void wait_for(const char *time) {
  int is_file = time[0] == '@';
  // A wait for a file is given up after two minutes, so that a failed test leaves nothing behind for long.
  double end = now() + (is_file ? 120 : atof(time));
  while (!is_file || access(time + 1, F_OK)) {
    if (now() >= end && is_file)
      exit(3);
    if (now() >= end)
      return;
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    hipDeviceSynchronize();
  }
}

// The first reading may have begun too early, and the second has surely been taken in only once there is a third.
static void wait_until_measured(void) {
  double end = now() + 120;
  for (long enough = fakeHipReadings() + 3; fakeHipReadings() < enough; wait_for("0.01"))
    if (now() >= end)
      exit(3);
}

int main(int argc, char **argv) {
  if (argc != 3 && argc != 4) {
    fputs("usage: hold SIZE SECONDS|@FILE|measured [poison|crash]\n", stderr);
    return 2;
  }
  char *unit;
  double size = strtod(argv[1], &unit);
  for (const char *units = "KMGT"; *unit && strchr(units, *unit); units++)
    size *= 1024;

  int count;
  void *blocks[64] = {0};
  check(hipGetDeviceCount(&count));
  const char *wanted = getenv("HOLD_ON");
  for (int device = 0; device < count; device++) {
    if (wanted && (device > 9 || !strchr(wanted, '0' + device)))
      continue;
    check(hipSetDevice(device));
    check(hipMalloc(&blocks[device], (size_t)size));
    printf("holding %s on card %d\n", argv[1], fakeHipCardNumber(device));
  }
  fflush(stdout);

  if (strcmp(argv[2], "measured"))
    wait_for(argv[2]);
  for (int device = 0; device < count && !strcmp(argv[2], "measured"); device++) {
    check(hipSetDevice(device));
    wait_until_measured();
  }
  if (argc == 4 && !strcmp(argv[3], "poison"))
    fakeHipPoisonProcess();
  if (argc == 4 && !strcmp(argv[3], "crash"))
    fakeHipCrashCard();

  for (int device = 0; device < count; device++) {
    if (!blocks[device])
      continue;
    check(hipSetDevice(device));
    check(hipFree(blocks[device]));
  }
  return 0;
}
