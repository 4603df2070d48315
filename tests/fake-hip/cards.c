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
#include <unistd.h>

enum { MOST = 64, FIRST_GPU_ID = 1000 };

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

// Keeps the cards that a list names, in its order. A bad item ends the list; so, in ROCr's, does a repeat.
static int narrow(struct card *cards, int count, const char *list, int repeat_ends) {
  if (!list)
    return count;
  struct card kept[MOST];
  int taken[MOST] = {0}, n = 0;
  for (const char *item = list;; item++) {
    size_t length = strcspn(item, ",");
    char *end;
    long index = strtol(item, &end, 10);
    if (length == 0 || end != item + length)
      index = -1;
    for (int i = 0; i < count; i++)
      if (length > 4 && !strncmp(item, "GPU-", 4) && !strncasecmp(item + 4, cards[i].uuid, length - 4))
        index = i;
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

int visible_cards(struct card *cards, int room, int obey_rocr) {
  FILE *file = fopen(path("cards"), "re");
  int count = 0;
  for (struct card card = {0}; file && count < room && count < MOST; count++) {
    if (fscanf(file, "%63s %zu %zu %d %d", card.arch, &card.total, &card.cost, &card.integrated, &card.anonymous) != 5)
      break;
    card.number = count;
    snprintf(card.uuid, sizeof card.uuid, card.anonymous ? "XX" : "fa4e%012x", count);
    cards[count] = card;
  }
  if (file)
    fclose(file);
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
  for (int number = 0; dead && number < MOST; number++)
    unlink(path("kfd/proc/%s/vram_%d", pid, FIRST_GPU_ID + number));
  if (dead)
    rmdir(path("kfd/proc/%s", pid));
  return dead;
}

static size_t add_up(const struct card *card, int *holders) {
  size_t used = 0;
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

static void record(struct card *card, size_t held) {
  static int folder = -1;
  if (folder < 0) {
    mkdir(path("kfd/proc/%d", getpid()), 0777);
    folder = open(path("kfd/proc/%d", getpid()), O_RDONLY | O_CLOEXEC);
    flock(folder, LOCK_EX);
  }
  // Renamed into place, because rlit reads these files without the lock.
  FILE *file = fopen(path("draft"), "we");
  fprintf(file, "%zu\n", card->held = held);
  fclose(file);
  rename(path("draft"), path("kfd/proc/%d/vram_%d", getpid(), FIRST_GPU_ID + card->number));
}

size_t card_used(const struct card *card) {
  int lock = lock_books(), holders = 0;
  size_t used = add_up(card, &holders);
  close(lock);
  return used;
}

int card_take(struct card *card, size_t bytes) {
  int lock = lock_books(), holders = 0;
  size_t used = add_up(card, &holders), wanted = bytes + card->cost;
  int fits = used <= card->total && wanted <= card->total - used;
  if (fits) {
    holders += card->held == 0;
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
  int lock = lock_books();
  record(card, card->held - bytes);
  close(lock);
}
