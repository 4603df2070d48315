// see [GIB [FILE]]: prints what HIP says of each card, a line for each, or the statuses with which it finds none.
//
// With GIB it then takes that much of its first card and prints `holding`, and with FILE keeps it until that exists.
// It loads whichever libamdhip64.so the loader finds, so one program serves the fake runtime and AMD's.
#include "abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *hip;

#define CALL(name, ...) ((int (*)())dlsym(hip, name))(__VA_ARGS__)

int main(int argc, char **argv) {
  if (!(hip = dlopen("libamdhip64.so", RTLD_NOW)))
    return fprintf(stderr, "%s\n", dlerror()), 2;
  int count = 0, started = CALL("hipInit", 0), counted = CALL("hipGetDeviceCount", &count);
  if (started || counted)
    printf("none hipInit=%d hipGetDeviceCount=%d\n", started, counted);
  for (int device = 0; device < count; device++) {
    struct properties5 old;
    struct properties6 new = {0};
    char pci[16], uuid[16];
    size_t free, total;
    if (CALL("hipGetDeviceProperties", &old, device) || CALL("hipDeviceGetPCIBusId", pci, sizeof pci, device) ||
        CALL("hipDeviceGetUuid", uuid, device) || CALL("hipSetDevice", device) || CALL("hipMemGetInfo", &free, &total) ||
        (dlsym(hip, "hipGetDevicePropertiesR0600") && CALL("hipGetDevicePropertiesR0600", &new, device)))
      return fprintf(stderr, "a call about device %d failed\n", device), 1;
    printf("%s uuid=%.16s arch=%s total=%zu,%zu free=%zu warp=%d integrated=%d,%d name=%s\n", pci, uuid,
           old.gcnArchName, old.totalGlobalMem, total, free, old.warpSize, old.integrated, new.integrated, old.name);
  }
  if (argc < 2)
    return 0;
  void *block;
  int status = CALL("hipSetDevice", 0) ?: CALL("hipMalloc", &block, (size_t)atoi(argv[1]) << 30);
  if (status)
    return fprintf(stderr, "%s\n", ((const char *(*)(int))dlsym(hip, "hipGetErrorName"))(status)), 1;
  puts("holding");
  fflush(stdout);
  // A failed test leaves nothing behind for long.
  alarm(120);
  while (argc > 2 && access(argv[2], F_OK))
    usleep(10000);
  return 0;
}
