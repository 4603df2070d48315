// A stand-in for HIP as it is on Windows: no ROCr below it, and no files of a kernel driver. It builds on any platform.
//
// FAKE_CARDS lists the cards, each with its architecture and its GiB: `gfx1100:24 gfx1201:16`. All their memory is free.
// -DROCM is the version, which shows in the cards' names.
#include "abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Like the real DLL, this one needs another that lies beside it. -DNEIGHBOUR builds that one.
#if defined(NEIGHBOUR) || !defined(_WIN32)
int rocm_version(void) { return ROCM; }
#else
int rocm_version(void);
#endif

#ifndef NEIGHBOUR

enum { MOST = 10 };

static struct card {
  char arch[16];
  int gib, number;
} cards[MOST];

static int current;

// Fills `cards` with those that HIP_VISIBLE_DEVICES leaves, and returns their count.
static int find_cards(void) {
  struct card all[MOST];
  int fitted = 0, count = 0, length, index;
  const char *text = getenv("FAKE_CARDS");
  for (; text && fitted < MOST && sscanf(text, " %15[^:]:%d%n", all[fitted].arch, &all[fitted].gib, &length) == 2; fitted++) {
    all[fitted].number = fitted;
    text += length;
  }
  const char *list = getenv("HIP_VISIBLE_DEVICES") ? getenv("HIP_VISIBLE_DEVICES") : "0,1,2,3,4,5,6,7,8,9";
  while (count < MOST && sscanf(list, "%d%n", &index, &length) == 1 && index >= 0 && index < fitted) {
    cards[count++] = all[index];
    list += length + (list[length] == ',');
  }
  return count;
}

int hipGetDeviceCount(int *count) { return (*count = find_cards()) ? 0 : FAKE_NO_DEVICE; }

int hipSetDevice(int device) {
  if (device < 0 || device >= find_cards())
    return FAKE_INVALID_DEVICE;
  current = device;
  return 0;
}

int hipMemGetInfo(size_t *free_bytes, size_t *total) {
  if (current >= find_cards())
    return FAKE_NO_DEVICE;
  *free_bytes = *total = (size_t)cards[current].gib << 30;
  return 0;
}

int hipGetDevicePropertiesR0600(struct properties6 *properties, int device) {
  if (device < 0 || device >= find_cards())
    return FAKE_INVALID_DEVICE;
  memset(properties, 0, sizeof *properties);
  sprintf(properties->name, "Fake card of ROCm %d", rocm_version());
  strcpy(properties->gcnArchName, cards[device].arch);
  properties->totalGlobalMem = (size_t)cards[device].gib << 30;
  properties->warpSize = 32;
  properties->pciBusID = 3 + cards[device].number;
  return 0;
}

#endif
