// The fake machine behind the HIP calls. Its state is files in the folder that the library was loaded from:
//
//   cards       a line for each card: ARCH BYTES COST INTEGRATED ANONYMOUS, and then any of
//               pci=0000:03:00.0, uuid=16-HEX-DIGITS and reserve=BYTES (what the driver keeps back)
//   kfd/        as the kernel driver's sysfs folder: proc/PID/vram_ID is what a process holds
//   system/     as the root of /dev and /sys. A card is left out if system/dev/dri exists and lacks its render node
//   log         a line for each allocation: ok|oom CARD BYTES HOLDERS
//   readings-N  grows by a byte each time that a process asks for the free memory of card N
//
// Creating one of these files causes a fault:
//
//   fault       holds CALL EFFECT, where EFFECT is crash, exit, hang, noise, flood or a status
//   dead-N      card N fails every call, and new processes do not list it
//   stuck-N     an allocation on card N never returns
//   crash-N     each touch aborts the processes that hold memory on card N at that moment; the card goes on working
//   reset       each write aborts every process that holds memory, and locks the driver for as many seconds as the file
//               says. An empty file locks it until the file is removed
//   late-free   memory comes back only this many seconds after its process has ended
//
// These change what kind of machine it is:
//
//   rocm-5.2    as rocm-6.0; also, HIP's list takes no UUID and is ignored if empty, its figure of free memory leaves out
//               other processes, and HSA_ENABLE_SRAMECC and HSA_OVERRIDE_GFX_VERSION_<node> are not read
//   rocm-6.0    HIP gives every partition the PCI function 0, and never says that a card is integrated
//   pid-offset  the driver adds this number to process ids, as it seems to do from inside a container
//   no-xnack    the kernel refuses HSA_XNACK=1
//
// These break an assumption of rlit's, for `--check-devices` to find:
//
//   ignore-lists    the visibility variables have no effect
//   hide-use        allocations do not lower the free memory
//   charge-parent   allocations are listed under the parent process
//   odd-words       a shortage is reported in words that rlit does not know
#ifndef FAKE_HIP_CARDS_H
#define FAKE_HIP_CARDS_H

#include <stddef.h>

// The driver's id of card 0.
enum { FIRST_GPU_ID = 1000 };

struct card {
  int number; // its line in `cards`
  char arch[64];
  char shown_arch[64]; // after HSA_OVERRIDE_GFX_VERSION
  size_t total;
  size_t cost; // what a process takes with its first allocation
  int integrated;
  int anonymous; // no UUID, and the PCI id that all such cards share
  char uuid[17];
  unsigned domain, bus, function;
  size_t reserve;
  size_t held;       // by this process
  long long crashed; // the time of `crash-N` when this process first took memory
};

// Fills `cards` with all that the machine has, and returns their count.
int fitted_cards(struct card *cards, int room);

// Fills `cards` with those that the visibility variables leave, and returns their count.
int visible_cards(struct card *cards, int room, int obey_rocr);

// Why the last call of visible_cards found none, if ROCr would not even have started.
extern enum start { STARTED, BAD_TOPOLOGY, BAD_LIST } rocr_start;

// Acts out the fault set for this call, and returns the status to fail with, or 0.
int fault(const char *call);

// Whether this file of the state exists.
int machine_has(const char *file);

// Whether a reset is under way. Also makes system/dev/kfd fail to open for as long as it is.
int driver_is_locked(void);

// Whether a reset has begun since this process first asked.
int driver_was_reset(void);

// Aborts, in the runtime's words, if a reset or a fault has hit this process's memory on the card.
void abort_if_hit(const struct card *card);

// Hits every process that holds memory on the card.
void card_crash(const struct card *card);

int card_is(const char *state, const struct card *card);

// What the driver and all processes hold.
size_t card_used(const struct card *card);

// Notes that the card's free memory was read, and tells how often that has happened in all processes.
void card_note_reading(const struct card *card);
long card_readings(const struct card *card);

// Returns 0 if the card has no room.
int card_take(struct card *card, size_t bytes);
void card_give_back(struct card *card, size_t bytes);

#endif
