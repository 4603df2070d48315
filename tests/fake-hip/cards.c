#define _GNU_SOURCE
#include "cards.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST = 64 };

// A file of the state. The result lasts for the next few calls.
static const char *path(const char *format, ...) {
  static char paths[4][4096];
  static int turn;
  char *text = paths[turn++ % 4];
  Dl_info self;
  dladdr(paths, &self);
  int length = snprintf(text, 2048, "%.*s/", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + length, 2048, format, arguments);
  va_end(arguments);
  return text;
}

int card_is(const char *state, const struct card *card) {
  return access(path("%s-%d", state, card->number), F_OK) == 0;
}

int machine_has(const char *file) { return access(path("%s", file), F_OK) == 0; }

// The number in a file of the state, or -1 if there is none.
static double number_in(const char *name) {
  double number = -1;
  FILE *file = fopen(path("%s", name), "re");
  if (file && fscanf(file, "%lf", &number) != 1)
    number = -1;
  if (file)
    fclose(file);
  return number;
}

// When a file was last written, in nanoseconds, or 0 if it does not exist.
static long long written_at(const char *file) {
  struct stat status;
  return stat(file, &status) ? 0 : status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec;
}

static double seconds_since(long long time) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (now.tv_sec * 1000000000LL + now.tv_nsec - time) / 1e9;
}

static void touch(const char *file) {
  int opened = open(file, O_CREAT | O_WRONLY | O_CLOEXEC, 0666);
  futimens(opened, NULL);
  close(opened);
}

int driver_is_locked(void) {
  long long began = written_at(path("reset"));
  double lasts = began ? number_in("reset") : 0;
  int locked = began && (lasts < 0 || seconds_since(began) < lasts);
  // The node is a link: to /dev/null while it works, and to a folder, which cannot be opened for writing, while not.
  struct stat node;
  if (stat(path("system/dev/kfd"), &node) == 0 && S_ISDIR(node.st_mode) != locked &&
      symlink(locked ? "." : "/dev/null", path("system/dev/kfd-%d", getpid())) == 0)
    rename(path("system/dev/kfd-%d", getpid()), path("system/dev/kfd"));
  return locked;
}

// rlit tries the node after loading the library and before its first call.
__attribute__((constructor)) static void update_node(void) { driver_is_locked(); }

int driver_was_reset(void) {
  static long long at_start = -1;
  static int was_reset;
  long long began = written_at(path("reset"));
  if (at_start < 0)
    at_start = began;
  return was_reset |= began && began != at_start;
}

void abort_if_hit(const struct card *card) {
  if (!card->held)
    return;
  if (driver_was_reset())
    fprintf(stderr, "HW Exception by GPU node-%d reason :GPU Hang\n", card->number + 1);
  else if (written_at(path("crash-%d", card->number)) > card->crashed)
    fprintf(stderr, "Memory access fault by GPU node-%d. Reason: Page not present.\n", card->number + 1);
  else
    return;
  abort();
}

void card_crash(const struct card *card) {
  // File times are coarse, so one touch may leave the time as it was.
  long long before = written_at(path("crash-%d", card->number));
  while (written_at(path("crash-%d", card->number)) == before)
    touch(path("crash-%d", card->number));
}

enum start rocr_start;

// The card that an item of ROCr's list names. It may have blanks around it and any base or case, and a UUID may be cut
// short as long as it fits one card alone.
static long rocr_index(const struct card *cards, int count, const char *item) {
  char word[64], rest, *end;
  int words = sscanf(item, "%63s %c", word, &rest);
  if (words < 1)
    rocr_start = BAD_LIST;
  if (words != 1)
    return -1;
  long index = strtol(word, &end, 0);
  if (!*end)
    return index;
  index = -1;
  for (int i = 0, matches = 0; i < count && strlen(word) > 4 && !strncasecmp(word, "GPU-", 4); i++)
    if (strcmp(cards[i].uuid, "XX") && !strncasecmp(word + 4, cards[i].uuid, strlen(word + 4)))
      index = matches++ ? -1 : i;
  return index;
}

// The card that an item of HIP's list names: a plain decimal number, or the start of a UUID in its own case.
static long hip_index(const struct card *cards, int count, const char *item) {
  for (int i = 0; i < count; i++) {
    char number[16];
    snprintf(number, sizeof number, "%d", i);
    int is_uuid = !strncmp(item, "GPU-", 4) && !strncmp(item + 4, cards[i].uuid, strlen(item + 4));
    if (!strcmp(item, number) || (is_uuid && !machine_has("rocm-5.2")))
      return i;
  }
  return -1;
}

// Keeps the cards that a list names, in its order. A bad item ends the list; so, in ROCr's, does a repeat.
static int narrow(struct card *cards, int count, const char *list, int is_rocrs) {
  if (!list || machine_has("ignore-lists"))
    return count;
  struct card kept[MOST];
  int taken[MOST] = {0}, n = 0;
  while (*list) {
    char item[64];
    int length = strcspn(list, ",");
    snprintf(item, sizeof item, "%.*s", length, list);
    long index = (is_rocrs ? rocr_index : hip_index)(cards, count, item);
    if (index < 0 || index >= count || (taken[index] && is_rocrs))
      break;
    if (!taken[index]++)
      kept[n++] = cards[index];
    list += length + (list[length] == ',');
  }
  memcpy(cards, kept, n * sizeof *cards);
  return n;
}

// One of HIP's lists without any quotes around it, or null if HIP takes it for unset.
static const char *hip_list(const char *name) {
  static char unquoted[4096];
  const char *list = getenv(name);
  if (!list || !*list)
    return machine_has("rocm-5.2") ? NULL : list;
  size_t length = strlen(list);
  if (length < 2 || list[0] != '"' || list[length - 1] != '"')
    return list;
  snprintf(unquoted, sizeof unquoted, "%.*s", (int)length - 2, list + 1);
  return *unquoted ? unquoted : NULL;
}

// Node 0 is the processor, so the first card that can be opened is node 1.
static void override_arch(struct card *card, int node) {
  char name[64], rest;
  unsigned major, minor, step;
  snprintf(name, sizeof name, "HSA_OVERRIDE_GFX_VERSION_%d", node);
  const char *version = getenv(getenv(name) && !machine_has("rocm-5.2") ? name : "HSA_OVERRIDE_GFX_VERSION");
  strcpy(card->shown_arch, card->arch);
  if (version && sscanf(version, "%u.%u.%u%c", &major, &minor, &step, &rest) == 3)
    snprintf(card->shown_arch, sizeof card->shown_arch, "gfx%u%x%x", major, minor, step);
  else if (version)
    rocr_start = BAD_TOPOLOGY;
}

static int parse_card(const char *line, int number, struct card *card) {
  *card = (struct card){.number = number};
  if (sscanf(line, "%63s %zu %zu %d %d", card->arch, &card->total, &card->cost, &card->integrated, &card->anonymous) != 5)
    return 0;
  snprintf(card->uuid, sizeof card->uuid, card->anonymous ? "XX" : "fa4e%012x", number);
  card->bus = card->anonymous ? 0 : 3 + number;
  const char *option;
  if ((option = strstr(line, " pci=")))
    sscanf(option, " pci=%x:%x:00.%x", &card->domain, &card->bus, &card->function);
  if ((option = strstr(line, " uuid=")))
    sscanf(option, " uuid=%16s", card->uuid);
  if ((option = strstr(line, " reserve=")))
    sscanf(option, " reserve=%zu", &card->reserve);
  if (machine_has("rocm-6.0") || machine_has("rocm-5.2"))
    card->function = card->integrated = 0;
  return 1;
}

int fitted_cards(struct card *cards, int room) {
  FILE *file = fopen(path("cards"), "re");
  int count = 0;
  char line[256];
  while (file && count < room && fgets(line, sizeof line, file) && parse_card(line, count, &cards[count]))
    count++;
  if (file)
    fclose(file);
  return count;
}

int visible_cards(struct card *cards, int room, int obey_rocr) {
  int count = 0;
  rocr_start = STARTED;
  for (int number = 0, fitted = fitted_cards(cards, room); number < fitted; number++) {
    struct stat node = {0};
    if (machine_has("system/dev/dri") && stat(path("system/dev/dri/renderD%d", 128 + number), &node))
      continue;
    // A folder stands for a render node that is there and refuses to open.
    if (S_ISDIR(node.st_mode))
      rocr_start = BAD_TOPOLOGY;
    cards[count] = cards[number];
    override_arch(&cards[count], count + 1);
    count++;
  }
  if (obey_rocr)
    count = narrow(cards, count, getenv("ROCR_VISIBLE_DEVICES"), 1);
  if (rocr_start != STARTED)
    return 0;
  const char *list = hip_list("HIP_VISIBLE_DEVICES");
  count = narrow(cards, count, list ? list : hip_list("CUDA_VISIBLE_DEVICES"), 0);
  int alive = 0;
  for (int i = 0; i < count; i++)
    if (!card_is("dead", &cards[i]))
      cards[alive++] = cards[i];
  return alive;
}

int fault(const char *call) {
  char name[64], effect[64];
  FILE *file = fopen(path("fault"), "re");
  if (!file)
    return 0;
  int found = fscanf(file, "%63s %63s", name, effect) == 2 && !strcmp(name, call);
  fclose(file);
  if (!found)
    return 0;
  if (!strcmp(effect, "crash"))
    raise(SIGABRT);
  if (!strcmp(effect, "exit"))
    exit(0);
  if (!strcmp(effect, "hang")) {
    signal(SIGTERM, SIG_IGN);
    for (;;)
      pause();
  }
  if (!strcmp(effect, "noise") || !strcmp(effect, "flood")) {
    for (int i = 0; i < 500 || !strcmp(effect, "flood"); i++)
      for (int stream = 1; stream <= 2; stream++)
        dprintf(stream, "\n{\"Ok\": \xff\x01 chatter from the runtime");
    return 0;
  }
  return atoi(effect);
}

// Held while the books are read or changed. Closing the result lets go.
static int lock_books(void) {
  int lock = open(path("lock"), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
  flock(lock, LOCK_EX);
  return lock;
}

// A process keeps its folder locked, so a folder that can be locked is a dead one's, and its memory is free again.
static int has_died(const char *pid) {
  int folder = open(path("kfd/proc/%s", pid), O_RDONLY | O_CLOEXEC);
  int dead = flock(folder, LOCK_SH | LOCK_NB) == 0;
  close(folder);
  double delay = dead ? number_in("late-free") : -1;
  if (delay > 0) {
    // A process that exits notes the time itself. One that was killed counts as ending when it is first missed.
    if (!written_at(path("kfd/proc/%s/ended", pid)))
      touch(path("kfd/proc/%s/ended", pid));
    dead = seconds_since(written_at(path("kfd/proc/%s/ended", pid))) >= delay;
  }
  if (dead)
    unlink(path("kfd/proc/%s/ended", pid));
  for (int number = 0; dead && number < MOST; number++)
    unlink(path("kfd/proc/%s/vram_%d", pid, FIRST_GPU_ID + number));
  if (dead)
    rmdir(path("kfd/proc/%s", pid));
  return dead;
}

static size_t add_up(const struct card *card, int *holders) {
  size_t used = card->reserve;
  DIR *processes = opendir(path("kfd/proc"));
  for (struct dirent *entry; processes && (entry = readdir(processes));) {
    if (entry->d_name[0] == '.' || has_died(entry->d_name))
      continue;
    size_t bytes;
    FILE *file = fopen(path("kfd/proc/%s/vram_%d", entry->d_name, FIRST_GPU_ID + card->number), "re");
    if (file && fscanf(file, "%zu", &bytes) == 1) {
      used += bytes;
      *holders += bytes > 0;
    }
    if (file)
      fclose(file);
  }
  if (processes)
    closedir(processes);
  return used;
}

// The id under which the driver lists this process, once it has taken memory.
static int listed_pid;

__attribute__((destructor)) static void note_end(void) {
  if (listed_pid && machine_has("late-free"))
    touch(path("kfd/proc/%d/ended", listed_pid));
}

static void record(struct card *card, size_t held) {
  if (!listed_pid) {
    listed_pid = machine_has("charge-parent") ? getppid() : getpid();
    listed_pid += machine_has("pid-offset") ? (int)number_in("pid-offset") : 0;
    mkdir(path("kfd/proc/%d", listed_pid), 0777);
    flock(open(path("kfd/proc/%d", listed_pid), O_RDONLY | O_CLOEXEC), LOCK_EX);
  }
  // Renamed into place, because rlit reads these files without the lock.
  FILE *file = fopen(path("draft"), "we");
  fprintf(file, "%zu\n", card->held = held);
  fclose(file);
  rename(path("draft"), path("kfd/proc/%d/vram_%d", listed_pid, FIRST_GPU_ID + card->number));
}

size_t card_used(const struct card *card) {
  int lock = lock_books(), holders = 0;
  size_t used = add_up(card, &holders);
  close(lock);
  return used;
}

void card_note_reading(const struct card *card) {
  FILE *file = fopen(path("readings-%d", card->number), "ae");
  if (file) {
    fputc('.', file);
    fclose(file);
  }
}

long card_readings(const struct card *card) {
  struct stat file;
  return stat(path("readings-%d", card->number), &file) ? 0 : file.st_size;
}

int card_take(struct card *card, size_t bytes) {
  int lock = lock_books(), holders = 0;
  size_t used = add_up(card, &holders), wanted = bytes + card->cost;
  int fits = used <= card->total && wanted <= card->total - used;
  if (fits) {
    if (card->held == 0) {
      holders++;
      card->crashed = written_at(path("crash-%d", card->number));
    }
    card->cost = 0;
    record(card, card->held + wanted);
  }
  FILE *log = fopen(path("log"), "ae");
  fprintf(log, "%s %d %zu %d\n", fits ? "ok" : "oom", card->number, bytes, holders);
  fclose(log);
  close(lock);
  return fits;
}

void card_give_back(struct card *card, size_t bytes) {
  if (machine_has("late-free"))
    return;
  int lock = lock_books();
  record(card, card->held - bytes);
  close(lock);
}
