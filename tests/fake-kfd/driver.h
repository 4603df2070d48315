// What the parts of the stand-in for AMD's kernel driver share. README.md describes the whole.
#ifndef FAKE_KFD_DRIVER_H
#define FAKE_KFD_DRIVER_H

#include "../fake-hip/cards.h"

// A device node is known by its minor number. Render nodes start at 128.
enum { NOT_A_NODE = -1, KFD_NODE = 0, FIRST_RENDER_NODE = 128 };

// The size of the sparse file behind an open node, which the runtime maps parts of.
#define NODE_SIZE (1ULL << 46)

// The node that a descriptor is open on.
int node_of(int descriptor);

// The card with this line of the file `cards`, or null.
struct card *card_numbered(unsigned number);

// A value from the card's `properties` in the topology, or 0.
unsigned long long card_property(const struct card *card, const char *name);

// Each answers a request, and returns 0 or an error number.
int answer_kfd(unsigned long request, void *arguments);
int answer_render_node(struct card *card, unsigned long request, void *arguments);

#endif
