// The calls of libcuda and NVML that the probe makes, for two cards of 16 and 80 GiB with 512 MiB reserved.
// CUDA lists the larger card first, and NVML the smaller. There is no call that makes a context.
//
// FAKE_CUDA may hold these words: `exclusive` (one process at a time), `mig` (each card is one instance), `unified`
// (integrated, and NVML has no memory figures), `old` (no second version of the memory call). The file `processes`
// beside the suite has a line `PID BYTES` for each process that NVML lists.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int cards[2], count;

static int is(const char *word) { return getenv("FAKE_CUDA") && strstr(getenv("FAKE_CUDA"), word); }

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
int cuDeviceGetUuid_v2(char *uuid, int card) { return memset(uuid, (is("mig") ? 0xb0 : 0xa0) + card, 16), 0; }

int cuDeviceGetAttribute(int *value, int attribute, int card) {
  if (attribute == 18 || attribute == 20)
    return *value = attribute == 18 ? is("unified") : 3 * is("exclusive"), 0;
  return *value = attribute == 10 ? 32 : attribute == 75 ? 9 - card : attribute == 76 ? 6 * card : 0, 0;
}

int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, intptr_t *handle) {
  // Only an instance's own handle may be asked about its memory.
  return *handle = '2' - uuid[5], is("mig") && strncmp(uuid, "MIG-", 4) ? 4 : 0;
}

int nvmlDeviceGetMemoryInfo_v2(intptr_t handle, uint64_t *memory) {
  if (is("unified"))
    return 3;
  if (is("old") || (uint32_t)memory[0] != (40 | 2 << 24))
    return 25;
  memory[1] = size_of(handle == 1);
  memory[2] = 512 << 20;
  memory[3] = memory[1] / 2;
  return 0;
}

int nvmlDeviceGetMemoryInfo(intptr_t handle, uint64_t *memory) {
  memory[0] = size_of(handle == 1);
  memory[1] = memory[0] / 2;
  return is("unified") ? 3 : 0;
}

// Writes entries of `words` 64-bit words each: the pid, the bytes, and then zeros.
static int list_processes(unsigned *listed, uint64_t *entries, int words) {
  FILE *file = fopen("processes", "r");
  unsigned long pid, bytes;
  for (*listed = 0; file && fscanf(file, "%lu %lu", &pid, &bytes) == 2; ++*listed, entries += words) {
    memset(entries, 0, 8 * words);
    entries[0] = pid;
    entries[1] = bytes;
  }
  // A test can wait for lines in `listings`, to be sure that it has been seen.
  FILE *listings = *listed ? fopen("listings", "a") : NULL;
  if (listings) {
    fprintf(listings, "%u\n", *listed);
    fclose(listings);
  }
  return file ? fclose(file) : 0;
}

int nvmlDeviceGetComputeRunningProcesses_v2(intptr_t handle, unsigned *listed, uint64_t *entries) {
  return list_processes(listed, entries, 3);
}

// As in drivers 535.43 to 535.86, whose entries are longer than the header says.
int nvmlDeviceGetComputeRunningProcesses_v3(intptr_t handle, unsigned *listed, uint64_t *entries) {
  return list_processes(listed, entries, 4);
}
