// Preloaded into each AArch64 program under qemu-user, so that it can start others with no binfmt_misc handler.
// QEMU and SELF are given when it is compiled: the paths of the emulator and of this library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ADDED_WORDS = 7, LONGEST_PATH = 4096 };

// The host's own programs could not load it.
__attribute__((constructor)) static void hide(void) { unsetenv("LD_PRELOAD"); }

static int count(char *const argv[]) { return *argv ? 1 + count(argv + 1) : 0; }

// If `path` is an AArch64 program, fills `command` with the emulator's arguments. `own` is room for a path.
static int emulate(const char *path, char *const argv[], const char *command[], char *own) {
  // To the next process, this name would mean the emulator.
  if (!strcmp(path, "/proc/self/exe") && readlink(path, own, LONGEST_PATH - 1) > 0)
    path = own;
  Elf64_Ehdr header = {0};
  int file = strchr(path, '/') && !access(path, X_OK) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  int is_read = file >= 0 && read(file, &header, sizeof header) == sizeof header;
  if (file >= 0)
    close(file);
  if (!is_read || memcmp(header.e_ident, ELFMAG, SELFMAG) || header.e_machine != EM_AARCH64)
    return 0;
  const char *start[] = {QEMU, "-L", "/", "-E", "LD_PRELOAD=" SELF, "-0", argv[0], path};
  memcpy(command, start, sizeof start);
  memcpy(command + ADDED_WORDS + 1, argv + 1, count(argv) * sizeof *argv);
  return 1;
}

#define EMULATE(path, argv)                                                                        \
  const char *command[count(argv) + ADDED_WORDS + 1];                                              \
  char own[LONGEST_PATH] = {0};                                                                    \
  if (emulate(path, argv, command, own))                                                           \
  path = QEMU, argv = (char *const *)command

int execve(const char *path, char *const argv[], char *const env[]) {
  EMULATE(path, argv);
  return syscall(SYS_execve, path, argv, env);
}

int execvp(const char *path, char *const argv[]) {
  EMULATE(path, argv);
  return execvpe(path, argv, environ);
}

int posix_spawnp(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const argv[], char *const env[]) {
  EMULATE(path, argv);
  __typeof__(posix_spawnp) *real = dlsym(RTLD_NEXT, "posix_spawnp");
  return real(pid, path, actions, attributes, argv, env);
}
