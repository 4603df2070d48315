/* The benchmark's two native parts.
 *
 *   floor spawn N FILE        runs each line of FILE (words between tabs) as a program, N at
 *                             a time, and does nothing else: the least that any driver can cost
 *   floor measure FILE CMD... runs CMD and writes its seconds, CPU seconds and peak KiB to FILE
 *
 * Measuring is done here because a child's peak memory starts at its parent's, and
 * Python's is larger than rlit's.
 */
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

enum { MAX_WORDS = 64, MAX_THREADS = 1024 };

extern char **environ;

static FILE *commands;
static atomic_int failures;

/* The program's exit status, or 127 if it did not start or died by a signal. */
static int run(char **argv, struct rusage *usage) {
  pid_t pid;
  int status;
  if (posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ) != 0 ||
      wait4(pid, &status, 0, usage) < 0 || !WIFEXITED(status))
    return 127;
  return WEXITSTATUS(status);
}

static void *work(void *unused) {
  char *line = NULL;
  size_t size = 0;
  while (getline(&line, &size, commands) > 0) {
    char *argv[MAX_WORDS + 1] = {0}, *rest = line;
    for (int n = 0; n < MAX_WORDS && (argv[n] = strtok_r(rest, "\t\n", &rest)); n++)
      ;
    if (!argv[0] || run(argv, NULL) != 0)
      failures++;
  }
  free(line);
  return unused;
}

static int spawn(int count, const char *path) {
  static pthread_t threads[MAX_THREADS];
  if (count < 1 || count > MAX_THREADS || !(commands = fopen(path, "re")))
    return 2;
  for (int n = 0; n < count; n++)
    if (pthread_create(&threads[n], NULL, work, NULL) != 0)
      return 2;
  for (int n = 0; n < count; n++)
    pthread_join(threads[n], NULL);
  return failures != 0;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static double seconds(struct timeval time) { return time.tv_sec + time.tv_usec / 1e6; }

static int measure(const char *path, char **argv) {
  struct rusage usage = {0};
  double start = now();
  int status = run(argv, &usage);
  double wall = now() - start;
  FILE *file = fopen(path, "w");
  if (!file)
    return 127;
  fprintf(file, "%f %f %ld\n", wall, seconds(usage.ru_utime) + seconds(usage.ru_stime),
          usage.ru_maxrss);
  return fclose(file) == 0 ? status : 127;
}

int main(int argc, char **argv) {
  if (argc == 4 && strcmp(argv[1], "spawn") == 0)
    return spawn(atoi(argv[2]), argv[3]);
  if (argc >= 4 && strcmp(argv[1], "measure") == 0)
    return measure(argv[2], argv + 3);
  fputs("usage: floor spawn N FILE | floor measure FILE COMMAND...\n", stderr);
  return 2;
}
