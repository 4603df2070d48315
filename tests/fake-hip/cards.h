// The fake machine behind the HIP calls. Its state is files in the folder that the library was loaded from:
//
//   cards     a line for each card: ARCH BYTES COST INTEGRATED ANONYMOUS
//   fault     CALL EFFECT, where EFFECT is crash, exit, hang, noise, flood or a status
//   dead-N    card N fails every call, and new processes do not list it
//   stuck-N   an allocation on card N never returns
//   kfd/      as the kernel driver's sysfs folder: proc/PID/vram_ID is what a process holds
//   log       a line for each allocation: ok|oom CARD BYTES HOLDERS
#ifndef FAKE_HIP_CARDS_H
#define FAKE_HIP_CARDS_H

#include <stddef.h>

struct card {
  int number; // its line in `cards`
  char arch[64];
  size_t total;
  size_t cost; // what a process takes with its first allocation
  int integrated;
  int anonymous; // no UUID, and the PCI id that all such cards share
  char uuid[17];
  size_t held; // by this process
};

// Fills `cards` with those that the visibility variables leave, and returns their count.
int visible_cards(struct card *cards, int room, int obey_rocr);

// Acts out the fault set for this call, and returns the status to fail with, or 0.
int fault(const char *call);

int card_is(const char *state, const struct card *card);

// What all living processes hold.
size_t card_used(const struct card *card);

// Returns 0 if the card has no room.
int card_take(struct card *card, size_t bytes);
void card_give_back(struct card *card, size_t bytes);

#endif
