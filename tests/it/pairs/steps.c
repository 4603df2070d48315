// What one generated test does. `act SUITE NAME` takes the step in the file SUITE/steps/NAME, and exits with its outcome.
// `cases.cpp` takes the same steps as GoogleTest cases. `Step` in plan.rs describes them.
//
// Whatever a step leaves behind is in SUITE/state.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

enum { PASSED = 0, FAILED = 1, SKIPPED = 77 };

#define HIP(result, name, ...) ((result(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

static int set_in_process[10];

static int open_in(const char *suite, const char *folder, const char *name, int flags) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s/%s", suite, folder, name);
  return open(path, flags | O_CLOEXEC, 0666);
}

// A server is a process that keeps a file locked. It ends once the driver's run is over, and `running` is unlocked.
static void serve(const char *suite, const char *name) {
  int port = open_in(suite, "state", name, O_CREAT | O_RDWR), running = open_in(suite, "../..", "running", O_RDONLY);
  flock(port, LOCK_SH);
  if (fork() == 0) {
    for (int other = 0; other < 256; other++)
      if (other != port && other != running)
        close(other);
    flock(running, LOCK_SH);
    _exit(0);
  }
  close(port);
  close(running);
}

// The name of a trace is `file`, `server` or `variable`, and then a digit.
static int *variable(const char *trace) { return &set_in_process[trace[strlen(trace) - 1] - '0']; }

static void leave(const char *suite, const char *trace) {
  usleep(20000); // A test that starts beside this one misses the trace.
  if (trace[0] == 'f')
    close(open_in(suite, "state", trace, O_CREAT | O_WRONLY));
  if (trace[0] == 's')
    serve(suite, trace);
  if (trace[0] == 'v')
    *variable(trace) = 1;
}

static int is_there(const char *suite, const char *trace) {
  if (trace[0] == 'v')
    return *variable(trace);
  int file = open_in(suite, "state", trace, O_RDONLY);
  int found = file >= 0 && (trace[0] == 'f' || flock(file, LOCK_EX | LOCK_NB) != 0);
  close(file);
  return found;
}

static int say(const char *text, int outcome) {
  fprintf(stderr, "%s\n", text);
  return outcome;
}

static int hold(size_t gibibytes, int with_room, int without) {
  void *block;
  int status = HIP(int, hipMalloc, void **, size_t)(&block, gibibytes << 30);
  if (status) {
    const char *error = HIP(const char *, hipGetErrorString, int)(status);
    return say(error, strcmp(error, "out of memory") ? FAILED : without);
  }
  usleep(60000);
  HIP(int, hipFree, void *)(block);
  return with_room;
}

static int count_cards(void) {
  int count = 0;
  HIP(int, hipGetDeviceCount, int *)(&count);
  return count;
}

static void write_late(int milliseconds) {
  dprintf(1, "early\n");
  if (fork() == 0) {
    usleep(1000 * milliseconds);
    dprintf(1, "too late\n");
    _exit(0);
  }
}

static void report_leak(void) {
  fflush(stdout);
  _exit(say("a leak was found", 23));
}

int act(const char *suite, const char *name) {
  char step[128] = "", word[64];
  int file = open_in(suite, "steps", name, O_RDONLY), a, b, c;
  if (read(file, step, sizeof step - 1) <= 0)
    return say("no such step", FAILED);
  close(file);
  if (sscanf(step, "end %d", &a) == 1)
    return a;
  if (sscanf(step, "leave %63s", word) == 1)
    return leave(suite, word), PASSED;
  if (sscanf(step, "need %63s", word) == 1)
    return is_there(suite, word) ? PASSED : FAILED;
  if (sscanf(step, "mind %63s", word) == 1)
    return is_there(suite, word) ? FAILED : PASSED;
  if (sscanf(step, "fail-once %63[^\n]", word) == 1)
    return open_in(suite, "state", name, O_CREAT | O_EXCL | O_WRONLY) >= 0 ? say(word, FAILED) : PASSED;
  if (sscanf(step, "two-cards %d %d", &a, &b) == 2)
    return count_cards() >= 2 ? a : b;
  if (sscanf(step, "hold %d %d %d", &a, &b, &c) == 3)
    return hold(a, b, c);
  if (sscanf(step, "write-late %d", &a) == 1)
    return write_late(a), PASSED;
  if (!strcmp(step, "leak"))
    return atexit(report_leak), PASSED;
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  abort();
}

#ifdef WITH_MAIN
int main(int argc, char **argv) { return argc == 3 ? act(argv[1], argv[2]) : 2; }
#endif
