// The requests on /dev/kfd that a runtime makes to start and to allocate. A queue is refused, so no kernel runs.
#include "driver.h"

#include <errno.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define IS(name) _IOC_NR(AMDKFD_IOC_##name)

static struct card *card_with_id(unsigned id) { return card_numbered(id - FIRST_GPU_ID); }

static void list_apertures(struct kfd_ioctl_get_process_apertures_new_args *list) {
  struct kfd_process_device_apertures *apertures = (void *)list->kfd_process_device_apertures_ptr;
  unsigned count = 0;
  for (; count < list->num_of_nodes && card_numbered(count); count++)
    apertures[count] = (struct kfd_process_device_apertures){
        .gpu_id = FIRST_GPU_ID + count,
        .lds_base = 1ULL << 48,
        .lds_limit = (1ULL << 48) + 0xffffffff,
        .scratch_base = 2ULL << 48,
        .scratch_limit = (2ULL << 48) + 0xffffffff,
        .gpuvm_base = 1 << 24,
        .gpuvm_limit = (1ULL << 47) - 1,
    };
  list->num_of_nodes = count;
}

// An unused part of the file behind a node.
static __u64 new_offset(__u64 size) {
  static __u64 next;
  __u64 offset = next;
  next += (size + 0xffff) & ~0xffffULL;
  return offset;
}

// What a handle stands for. Only video memory has a card.
struct block {
  struct card *card;
  size_t bytes;
};

static int allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *wanted) {
  struct card *card = wanted->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM ? card_with_id(wanted->gpu_id) : NULL;
  if (card && !card_take(card, wanted->size))
    return ENOMEM;
  struct block *block = malloc(sizeof *block);
  *block = (struct block){card, wanted->size};
  wanted->handle = (__u64)block;
  if (!(wanted->flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR))
    wanted->mmap_offset = new_offset(wanted->size);
  return 0;
}

static void release(struct block *block) {
  if (block->card)
    card_give_back(block->card, block->bytes);
  free(block);
}

// A negative mode only asks.
static int set_xnack(struct kfd_ioctl_set_xnack_mode_args *mode) {
  static int enabled;
  if (mode->xnack_enabled > 0 && machine_has("no-xnack"))
    return EPERM;
  if (mode->xnack_enabled >= 0)
    enabled = mode->xnack_enabled;
  mode->xnack_enabled = enabled;
  return 0;
}

static int answer(unsigned request, void *arguments) {
  static unsigned events;
  switch (request) {
  case IS(GET_VERSION):
    *(struct kfd_ioctl_get_version_args *)arguments = (struct kfd_ioctl_get_version_args){1, 11};
    return 0;
  case IS(GET_PROCESS_APERTURES_NEW):
    list_apertures(arguments);
    return 0;
  case IS(GET_CLOCK_COUNTERS): {
    struct kfd_ioctl_get_clock_counters_args *clocks = arguments;
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    clocks->system_clock_freq = 1000000000;
    clocks->system_clock_counter = now.tv_sec * clocks->system_clock_freq + now.tv_nsec;
    clocks->gpu_clock_counter = clocks->cpu_clock_counter = clocks->system_clock_counter;
    return 0;
  }
  case IS(SET_XNACK_MODE):
    return set_xnack(arguments);
  case IS(AVAILABLE_MEMORY): {
    struct kfd_ioctl_get_available_memory_args *memory = arguments;
    struct card *card = card_with_id(memory->gpu_id);
    memory->available = card->total - card_used(card);
    return 0;
  }
  case IS(ALLOC_MEMORY_OF_GPU):
    return allocate(arguments);
  case IS(FREE_MEMORY_OF_GPU):
    release((struct block *)((struct kfd_ioctl_free_memory_of_gpu_args *)arguments)->handle);
    return 0;
  case IS(MAP_MEMORY_TO_GPU):
  case IS(UNMAP_MEMORY_FROM_GPU): {
    // The two requests have one layout.
    struct kfd_ioctl_map_memory_to_gpu_args *mapping = arguments;
    mapping->n_success = mapping->n_devices;
    return 0;
  }
  case IS(CREATE_EVENT): {
    struct kfd_ioctl_create_event_args *event = arguments;
    event->event_id = event->event_trigger_data = event->event_slot_index = ++events;
    return 0;
  }
  case IS(GET_TILE_CONFIG):
  case IS(ACQUIRE_VM):
  case IS(SET_MEMORY_POLICY):
  case IS(SET_SCRATCH_BACKING_VA):
  case IS(SET_TRAP_HANDLER):
  case IS(SET_EVENT):
  case IS(RESET_EVENT):
  case IS(DESTROY_EVENT):
    return 0;
  default:
    return EINVAL;
  }
}

int answer_kfd(unsigned long request, void *arguments) {
  static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
  if (_IOC_NR(request) == IS(WAIT_EVENTS)) {
    // No event ever comes. The runtime looks at its signals again after each wait.
    usleep(2000);
    ((struct kfd_ioctl_wait_events_args *)arguments)->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
    return 0;
  }
  pthread_mutex_lock(&turn);
  int error = answer(_IOC_NR(request), arguments);
  pthread_mutex_unlock(&turn);
  return error;
}
