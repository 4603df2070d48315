// AMD's OpenCL over the fake machine's cards. Like the real one, it gives neither a UUID nor a PCI domain.
#include "cards.h"

#include <stdint.h>
#include <string.h>

enum { TYPE = 0x1000, GLOBAL_MEMORY = 0x101F, NAME = 0x102B, VENDOR = 0x102C, TOPOLOGY_AMD = 0x4037 };
enum { TYPE_GPU = 4, INVALID_VALUE = -30 };

static struct card cards[64];

int clGetPlatformIDs(unsigned room, void **platforms, unsigned *count) {
  platforms[0] = cards;
  *count = 1;
  return 0;
}

int clGetDeviceIDs(void *platform, uint64_t type, unsigned room, struct card **devices, unsigned *count) {
  *count = visible_cards(cards, 64, 1);
  for (unsigned i = 0; i < *count; i++)
    devices[i] = &cards[i];
  return 0;
}

int clGetDeviceInfo(struct card *card, unsigned what, size_t room, void *out, size_t *length) {
  const char vendor[] = "Advanced Micro Devices, Inc.";
  uint64_t number = what == TYPE ? TYPE_GPU : card->total;
  char topology[24] = {[21] = card->bus};
  switch (what) {
  case TYPE:
  case GLOBAL_MEMORY:
    return memcpy(out, &number, *length = sizeof number), 0;
  case NAME:
    return memcpy(out, card->arch, *length = sizeof card->arch), 0;
  case VENDOR:
    return memcpy(out, vendor, *length = sizeof vendor), 0;
  case TOPOLOGY_AMD:
    return memcpy(out, topology, *length = sizeof topology), 0;
  default:
    return INVALID_VALUE;
  }
}
