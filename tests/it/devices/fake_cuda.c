// The calls of libcuda and NVML that the probe makes, for two cards of 16 and 80 GiB with 512 MiB reserved.
// CUDA lists the larger card first, and NVML the smaller. There is no call that makes a context.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int cards[2], count;

static uint64_t size_of(int card) { return (uint64_t)(card ? 16 : 80) << 30; }

int cuInit(unsigned flags) {
  const char *list = getenv("CUDA_VISIBLE_DEVICES");
  for (list = list ? list : "0,1"; count < 2 && (*list == '0' || *list == '1'); list += list[1] ? 2 : 1)
    cards[count++] = *list - '0';
  return count ? 0 : 100;
}

int cuDeviceGetCount(int *out) { return *out = count, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = cards[ordinal], 0; }
int cuDeviceTotalMem_v2(size_t *total, int card) { return *total = size_of(card) - (600 << 20), 0; }
int cuDeviceGetName(char *name, int room, int card) { return snprintf(name, room, "Fake %d", card), 0; }
int cuDeviceGetUuid(char *uuid, int card) { return memset(uuid, 0xa0 + card, 16), 0; }

int cuDeviceGetAttribute(int *value, int attribute, int card) {
  return *value = attribute == 10 ? 32 : attribute == 75 ? 9 - card : attribute == 76 ? 6 * card : 0, 0;
}

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, intptr_t *handle) { return *handle = '2' - uuid[5], 0; }

int nvmlDeviceGetMemoryInfo_v2(intptr_t handle, uint64_t *memory) {
  if ((uint32_t)memory[0] != (40 | 2 << 24))
    return 25;
  memory[1] = size_of(handle == 1);
  memory[2] = 512 << 20;
  memory[3] = memory[1] / 2;
  return 0;
}
