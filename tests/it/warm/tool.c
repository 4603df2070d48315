/* A tool that is slow to start. START is what its constructor does besides, and it may set `seen`. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifndef START
#define START
#endif
#ifndef VERSION
#define VERSION 1
#endif

volatile long seen;

void *idle(void *nothing) { return nothing; }

__attribute__((constructor)) static void start(int argc, char **argv) {
  volatile unsigned long sum = 1;
  for (int i = 0; i < 8000000; i++) sum = sum / 3 + 7;
  START;
}

#ifdef LIBRARY
int version(void) { return VERSION; }
#else
__attribute__((weak)) int version(void);

static void show(const char *path, const char *starts) {
  char line[8192];
  FILE *file = fopen(path, "r");
  for (size_t length; !starts && (length = fread(line, 1, sizeof line, file));) fwrite(line, 1, length, stdout);
  while (starts && fgets(line, sizeof line, file))
    if (!strncmp(line, starts, strlen(starts))) fputs(line, stdout);
  fclose(file);
}

/* The kernel flags a process that has forked and has not called exec since. */
static int is_warm(void) {
  unsigned flags = 0;
  FILE *file = fopen("/proc/self/stat", "r");
  return fscanf(file, "%*d %*s %*c %*d %*d %*d %*d %*d %u", &flags) == 1 && !fclose(file) && flags & 0x40;
}

static void describe(int argc, char **argv, char **envp) {
  for (int i = 0; i < argc; i++) printf("argument %s\n", argv[i]);
  printf("folder %s, %d %d\n", getcwd(NULL, 0), envp == argv + argc + 1, envp == environ);
  for (char **entry = environ; *entry; entry++)
    if (!strstr(*entry, "lit-tmp-")) puts(*entry);
  show("/proc/self/cmdline", NULL);
  const char *rows[] = {"SigBlk", "SigIgn", "SigCgt", "Umask", "TracerPid", "Name", "Threads"};
  for (int i = 0; i < 7; i++) show("/proc/self/status", rows[i]);
  const char *limits[] = {"Max cpu", "Max open", "Max stack", "Max core"};
  for (int i = 0; i < 4; i++) show("/proc/self/limits", limits[i]);
  for (int fd = 0; fd < 16; fd++) printf("descriptor %d: %d\n", fd, fcntl(fd, F_GETFD));
  pthread_mutexattr_t kind;
  pthread_mutex_t lock;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(&lock, &kind);
  pthread_mutex_lock(&lock);
  printf("own id %d, leader %d, clocks %d\n", lock.__data.__owner == getpid(), getpgrp() == getpid(),
         time(NULL) > 0 && __builtin_ia32_rdtsc() > 0);
}

int main(int argc, char **argv, char **envp) {
  const char *task = argc > 1 ? argv[1] : "";
  int warm = is_warm();
  FILE *log = fopen(ROOT "/starts", "a");
  fprintf(log, "%s %s %d\n", warm ? "warm" : "anew", task, getppid());
  fclose(log);
  if (!strcmp(task, "describe")) describe(argc, argv, envp);
  if (!strcmp(task, "address")) printf("%p\n", (void *)&argc);
  if (!strcmp(task, "version")) printf("%d\n", version ? version() : VERSION);
  if (!strcmp(task, "print")) for (int i = 2; i < argc; i++) printf("[%s]\n", argv[i]), fputs("error\n", stderr);
  if (!strcmp(task, "read")) show(argc > 2 ? argv[2] : "/dev/stdin", NULL);
  if (!strcmp(task, "kept")) for (char **kept = (char **)seen + 1; *kept; kept++) puts(*kept);
  if (!strcmp(task, "crash")) abort();
  if (!strcmp(task, "hang") || (!strcmp(task, "leak") && !fork() && !close(1) && !close(2))) pause();
  if (!strcmp(task, "fail-once")) return !mkdir(argv[2], 0700);
  return !strcmp(task, "fail") ? 3 : !strcmp(task, "fail-warm") && warm;
}
#endif
