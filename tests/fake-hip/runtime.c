// A stand-in for libamdhip64, for rlit's tests. Memory is counted, never really allocated, and no kernel runs.
//
// -DROCM=5 or -DROCM=6 picks the ABI. -DSPARSE keeps only the commonest calls, and obeys only HIP's own variable.
#include "abi.h"
#include "cards.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

#ifdef SPARSE
enum { ON_ROCR = 0 };
#else
enum { ON_ROCR = 1 };
#endif

static struct card cards[64];
static int count = -1, current;

// Once set, as after a kernel's bad access, every call in this process fails with it.
static int sticky_error;

// The status with which a call about `device` must fail, or 0. As in HIP, start-up happens once in a process.
static int enter(const char *call, int device) {
  int status = fault(call);
  if (status)
    return status;
  int was_reset = driver_was_reset(), locked = driver_is_locked();
  if (count < 0)
    count = locked ? 0 : visible_cards(cards, 64, ON_ROCR);
  if (count == 0)
    return FAKE_NO_DEVICE;
  for (int i = 0; i < count; i++)
    abort_if_hit(&cards[i]);
  if (was_reset || sticky_error)
    return was_reset ? FAKE_UNKNOWN : sticky_error;
  if (device < 0 || device >= count)
    return FAKE_INVALID_DEVICE;
  return 0;
}

#define ENTER(call, device)                                                                        \
  int status = enter(call, device);                                                                \
  if (status || card_is("dead", &cards[device]))                                                   \
    return status ? status : FAKE_UNKNOWN;                                                         \
  struct card *card __attribute__((unused)) = &cards[device]

static int warp_size(const struct card *card) { return strncmp(card->arch, "gfx1", 4) ? 64 : 32; }

static int is_set_to(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }

static int has_sramecc(const char *arch) {
  return strstr("gfx906 gfx908 gfx90a", arch) || !strncmp(arch, "gfx94", 5) || !strncmp(arch, "gfx95", 5);
}

static const char *sramecc(const struct card *card) {
  int is_off = !has_sramecc(card->arch) || (is_set_to("HSA_ENABLE_SRAMECC", "0") && !machine_has("rocm-5.2"));
  return !has_sramecc(card->shown_arch) ? "" : is_off ? ":sramecc-" : ":sramecc+";
}

static const char *xnack(const struct card *card) {
  if (strncmp(card->shown_arch, "gfx9", 4) && strncmp(card->shown_arch, "gfx101", 6))
    return "";
  return is_set_to("HSA_XNACK", "1") && !machine_has("no-xnack") ? ":xnack+" : ":xnack-";
}

// The padding is not zero, so that a read at a wrong offset shows.
#define FILL(properties, card)                                                                     \
  memset(properties, 0x55, sizeof *properties);                                                    \
  snprintf(properties->name, 256, "Fake %s", card->arch);                                          \
  snprintf(properties->gcnArchName, 256, "%s%s%s", card->shown_arch, sramecc(card), xnack(card));  \
  properties->totalGlobalMem = card->total;                                                        \
  properties->warpSize = warp_size(card);                                                          \
  properties->integrated = 0;                                                                      \
  properties->pciDomainID = card->domain;                                                          \
  properties->pciDeviceID = 0;                                                                     \
  properties->pciBusID = card->bus

EXPORT int hipGetDeviceCount(int *out) {
  int status = enter("hipGetDeviceCount", 0);
  *out = status ? 0 : count;
  return status;
}

EXPORT int hipGetDeviceProperties(struct properties5 *properties, int device) {
  ENTER("hipGetDeviceProperties", device);
  FILL(properties, card);
  return 0;
}

EXPORT int hipSetDevice(int device) {
  ENTER("hipSetDevice", device);
  current = device;
  return 0;
}

EXPORT int hipMemGetInfo(size_t *free_bytes, size_t *total) {
  ENTER("hipMemGetInfo", current);
  *total = card->total;
  *free_bytes = card->total - (machine_has("hide-use") ? 0 : machine_has("rocm-5.2") ? card->held : card_used(card));
  card_note_reading(card);
  return 0;
}

struct block {
  char contents[64]; // all of an allocation that really exists
  struct card *card;
  size_t bytes;
};

EXPORT int hipMalloc(struct block **out, size_t bytes) {
  ENTER("hipMalloc", current);
  while (card_is("stuck", card))
    pause();
  if (!card_take(card, bytes))
    return FAKE_OUT_OF_MEMORY;
  *out = malloc(sizeof **out);
  **out = (struct block){.card = card, .bytes = bytes};
  return 0;
}

EXPORT int hipFree(struct block *block) {
  ENTER("hipFree", current);
  if (block)
    card_give_back(block->card, block->bytes);
  free(block);
  return 0;
}

EXPORT int hipDeviceSynchronize(void) {
  ENTER("hipDeviceSynchronize", current);
  return 0;
}

EXPORT int hipGetLastError(void) { return sticky_error; }

EXPORT const char *hipGetErrorString(int status) {
  switch (status) {
  case FAKE_OUT_OF_MEMORY:
    return machine_has("odd-words") ? "no room at the inn" : "out of memory";
  case FAKE_ILLEGAL_ADDRESS:
    return "an illegal memory access was encountered";
  case FAKE_NO_DEVICE:
    return "no ROCm-capable device is detected";
  case FAKE_INVALID_DEVICE:
    return "invalid device ordinal";
  default:
    return "unknown error";
  }
}

// The fake's own: which card this is, whatever the variables have renumbered.
EXPORT int fakeHipCardNumber(int device) { return cards[device].number; }

// The fake's own: how often any process has asked for the free memory of the current card.
EXPORT long fakeHipReadings(void) { return card_readings(&cards[current]); }

// The fake's own: as a kernel's bad access, after which every call in this process fails.
EXPORT void fakeHipPoisonProcess(void) { sticky_error = FAKE_ILLEGAL_ADDRESS; }

// The fake's own: a fault of the current card. Every process with memory on it aborts at its next call, this one too.
EXPORT void fakeHipCrashCard(void) { card_crash(&cards[current]); }

#ifndef SPARSE

// The real library brings this in with ROCr.
EXPORT int hsa_init(void) { return 0; }

EXPORT int hipInit(unsigned flags) {
  int status = flags ? FAKE_INVALID_VALUE : enter("hipInit", 0);
  if (status != FAKE_NO_DEVICE)
    return status;
  if (ROCM == 5)
    return rocr_start == STARTED && !driver_is_locked() ? 0 : FAKE_INVALID_DEVICE;
  return rocr_start == BAD_LIST ? FAKE_INVALID_DEVICE : status;
}

EXPORT const char *hipGetErrorName(int status) {
  switch (status) {
  case FAKE_OUT_OF_MEMORY:
    return machine_has("odd-words") ? "hipErrorUnknown" : "hipErrorOutOfMemory";
  case FAKE_NO_DEVICE:
    return "hipErrorNoDevice";
  case FAKE_ILLEGAL_ADDRESS:
    return "hipErrorIllegalAddress";
  default:
    return "hipErrorUnknown";
  }
}

EXPORT int hipDeviceGetName(char *name, int length, int device) {
  ENTER("hipDeviceGetName", device);
  snprintf(name, length, "Fake %s", card->arch);
  return 0;
}

EXPORT int hipDeviceTotalMem(size_t *total, int device) {
  ENTER("hipDeviceTotalMem", device);
  *total = card->total;
  return 0;
}

EXPORT int hipDeviceGetPCIBusId(char *id, int length, int device) {
  ENTER("hipDeviceGetPCIBusId", device);
  snprintf(id, length, "%04x:%02x:00.%x", card->domain, card->bus, card->function);
  return 0;
}

EXPORT int hipDeviceGetUuid(char *uuid, int device) {
  ENTER("hipDeviceGetUuid", device);
  memcpy(uuid, card->uuid, 16);
  return 0;
}

EXPORT int hipDeviceGetAttribute(int *value, int attribute, int device) {
  ENTER("hipDeviceGetAttribute", device);
  if (attribute != FAKE_ATTRIBUTE_INTEGRATED && attribute != FAKE_ATTRIBUTE_WARP_SIZE)
    return FAKE_INVALID_VALUE;
  *value = attribute == FAKE_ATTRIBUTE_INTEGRATED ? ROCM >= 6 && card->integrated : warp_size(card);
  return 0;
}

#if ROCM >= 6
EXPORT int hipGetDevicePropertiesR0000(struct properties5 *properties, int device) {
  return hipGetDeviceProperties(properties, device);
}

EXPORT int hipGetDevicePropertiesR0600(struct properties6 *properties, int device) {
  ENTER("hipGetDeviceProperties", device);
  FILL(properties, card);
  memcpy(properties->uuid, card->uuid, 16);
  properties->integrated = card->integrated;
  return 0;
}
#endif

#endif
