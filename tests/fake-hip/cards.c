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

// Keeps the cards that a list names, in its order. A bad item ends the list; so, in ROCr's, does a repeat.
static int narrow(struct card *cards, int count, const char *list, int repeat_ends) {
  if (!list || machine_has("ignore-lists"))
    return count;
  struct card kept[MOST];
  int taken[MOST] = {0}, n = 0;
  for (const char *item = list;; item++) {
    size_t length = strcspn(item, ",");
    char *end;
    long index = strtol(item, &end, 10);
    if (length == 0 || end != item + length)
      index = -1;
    // A UUID that several cards have selects none.
    for (int i = 0, matches = 0; i < count; i++)
      if (length > 4 && !strncmp(item, "GPU-", 4) && !strncasecmp(item + 4, cards[i].uuid, length - 4))
        index = matches++ ? -1 : i;
    if (index < 0 || index >= count || (taken[index] && repeat_ends))
      break;
    if (!taken[index]++)
      kept[n++] = cards[index];
    item += length;
    if (!*item)
      break;
  }
  memcpy(cards, kept, n * sizeof *cards);
  return n;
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
  if (machine_has("rocm-6.0"))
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
  for (int number = 0, fitted = fitted_cards(cards, room); number < fitted; number++)
    if (!machine_has("system/dev/dri") || !access(path("system/dev/dri/renderD%d", 128 + number), F_OK))
      cards[count++] = cards[number];
  if (obey_rocr)
    count = narrow(cards, count, getenv("ROCR_VISIBLE_DEVICES"), 1);
  const char *list = getenv("HIP_VISIBLE_DEVICES");
  count = narrow(cards, count, list ? list : getenv("CUDA_VISIBLE_DEVICES"), 0);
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
