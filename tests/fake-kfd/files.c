// Takes over the C library's calls that reach the driver's files, and leads them to the fake machine's.
#define _GNU_SOURCE
#include "driver.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

enum { MOST_CARDS = 64, DRM_MAJOR = 226 };

// Each of the driver's paths, and where it is in the fake machine's folder.
static const struct {
  const char *real, *fake;
} PLACES[] = {
    {"/dev/kfd", "system/dev/kfd"},
    {"/dev/dri", "system/dev/dri"},
    {"/sys/class/kfd/kfd", "kfd"},
    {"/sys/devices/virtual/kfd/kfd", "kfd"},
    {"/sys/bus/pci/devices", "system/sys/bus/pci/devices"},
    {"/sys/dev/char/226:", "system/sys/dev/char/226:"},
};

static const char *move(const char *path, char *room) {
  for (size_t i = 0; path && i < sizeof PLACES / sizeof *PLACES; i++) {
    size_t length = strlen(PLACES[i].real);
    if (strncmp(path, PLACES[i].real, length))
      continue;
    Dl_info self;
    dladdr(PLACES, &self);
    int folder = strrchr(self.dli_fname, '/') - self.dli_fname;
    snprintf(room, PATH_MAX, "%.*s/%s%s", folder, self.dli_fname, PLACES[i].fake, path + length);
    return room;
  }
  return path;
}

#define MOVED(path) move(path, (char[PATH_MAX]){0})

static struct card cards[MOST_CARDS];
static int card_count;

static void read_cards(void) { card_count = fitted_cards(cards, MOST_CARDS); }

struct card *card_numbered(unsigned number) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_cards);
  return number < (unsigned)card_count ? &cards[number] : NULL;
}

unsigned long long card_property(const struct card *card, const char *name) {
  char path[128], key[64];
  unsigned long long value, found = 0;
  snprintf(path, sizeof path, "/sys/class/kfd/kfd/topology/nodes/%d/properties", card->number + 1);
  FILE *file = fopen(path, "re");
  while (fscanf(file, "%63s %llu", key, &value) == 2)
    if (!strcmp(key, name))
      found = value;
  fclose(file);
  return found;
}

// An open node is a sparse file in memory, whose name says which node it is. So it survives dup, and can be mapped.
static int open_node(int node, int flags) {
  char name[32];
  snprintf(name, sizeof name, "fake-kfd-%d", node);
  int descriptor = memfd_create(name, flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
  return ftruncate(descriptor, NODE_SIZE) ? -1 : descriptor;
}

int node_of(int descriptor) {
  char link[64], target[64] = "";
  int node = NOT_A_NODE, error = errno;
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  if (readlink(link, target, sizeof target - 1) > 0)
    sscanf(target, "/memfd:fake-kfd-%d", &node);
  errno = error;
  return node;
}

// The card's `mem_info_vram_used`, worked out at this moment. Returns -1 if the path is anything else.
static int open_memory_in_use(const char *path) {
  struct card *card;
  for (unsigned number = 0; strstr(path, "/mem_info_vram_used") && (card = card_numbered(number)); number++) {
    char own[128];
    snprintf(own, sizeof own, "/sys/bus/pci/devices/%04x:%02x:00.0/mem_info_vram_used", card->domain, card->bus);
    if (strcmp(path, own))
      continue;
    int descriptor = memfd_create("used", MFD_CLOEXEC);
    dprintf(descriptor, "%zu\n", card_used(card));
    card_note_reading(card);
    lseek(descriptor, 0, SEEK_SET);
    return descriptor;
  }
  return -1;
}

EXPORT int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int), node = strcmp(path, "/dev/kfd") ? NOT_A_NODE : KFD_NODE;
  va_end(rest);
  int descriptor = open_memory_in_use(path);
  if (descriptor >= 0)
    return descriptor;
  sscanf(path, "/dev/dri/renderD%d", &node);
  descriptor = NEXT(open)(MOVED(path), flags, mode);
  if (descriptor < 0 || node == NOT_A_NODE)
    return descriptor;
  close(descriptor);
  return open_node(node, flags);
}

EXPORT FILE *fopen(const char *path, const char *mode) { return NEXT(fopen)(MOVED(path), mode); }

EXPORT DIR *opendir(const char *path) {
  // Adding up a card's memory takes the processes that have ended off the list.
  if (!strcmp(path, "/sys/class/kfd/kfd/proc") && card_numbered(0))
    card_used(card_numbered(0));
  return NEXT(opendir)(MOVED(path));
}

EXPORT int access(const char *path, int mode) { return NEXT(access)(MOVED(path), mode); }

EXPORT int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status) {
  return NEXT(statx)(folder, MOVED(path), flags, mask, status);
}

EXPORT int stat64(const char *path, struct stat64 *status) { return fstatat64(AT_FDCWD, MOVED(path), status, 0); }

// libdrm tells cards apart by the device numbers of their nodes.
EXPORT int fstat64(int descriptor, struct stat64 *status) {
  int result = syscall(SYS_fstat, descriptor, status);
  int node = result == 0 && status->st_size == NODE_SIZE ? node_of(descriptor) : NOT_A_NODE;
  if (node >= FIRST_RENDER_NODE) {
    status->st_mode = S_IFCHR | 0666;
    status->st_rdev = makedev(DRM_MAJOR, node);
  }
  return result;
}

// The same calls under their other names. Libraries built against glibc 2.32 or older use the last two.
EXPORT int open64(const char *, int, ...) __attribute__((alias("open")));
EXPORT FILE *fopen64(const char *, const char *) __attribute__((alias("fopen")));
EXPORT int __xstat64(int version, const char *path, struct stat64 *status) { return stat64(path, status); }
EXPORT int __fxstat64(int version, int descriptor, struct stat64 *status) { return fstat64(descriptor, status); }

EXPORT int ioctl(int descriptor, unsigned long request, void *arguments) {
  int node = node_of(descriptor);
  if (node == NOT_A_NODE)
    return syscall(SYS_ioctl, descriptor, request, arguments);
  int error = node == KFD_NODE ? answer_kfd(request, arguments)
                               : answer_render_node(card_numbered(node - FIRST_RENDER_NODE), request, arguments);
  if (error)
    errno = error;
  return error ? -1 : 0;
}
