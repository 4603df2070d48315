// What the portable tests run in place of a shell's tools. Under another name, that name is its command.
//
//   true, false, exit N   ends with that status
//   abort, crash          ends abnormally
//   words WORD...         prints each word in brackets
//   line                  prints its command line as Windows gave it
//   lines N               prints the numbers from 1 to N
//   copy [FILE]           copies its input to FILE or to its output
//   complain              prints a line on standard error
//   printenv NAME         prints a variable, or fails
//   touch FILE            creates the file
//   linger FILE           locks FILE, creates FILE.ready, and waits for FILE.go
//   leave FILE            starts `linger FILE` as a daemon, and ends once that is ready
//   interrupt PID         presses Ctrl-C for that process
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef _WIN32
#include <windows.h>

static void lock(const char *name) {
  HANDLE file = CreateFileA(name, GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, OPEN_ALWAYS, 0, NULL);
  LockFile(file, 0, 0, 1, 0);
}

static int become_daemon(const char *name) {
  char program[MAX_PATH], line[4096];
  GetModuleFileNameA(NULL, program, sizeof program);
  snprintf(line, sizeof line, "act linger \"%s\"", name);
  STARTUPINFOA start = {sizeof start};
  PROCESS_INFORMATION process;
  if (!CreateProcessA(program, line, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, NULL, &start, &process))
    exit(2);
  return 0;
}

static int interrupt(int pid) {
  FreeConsole();
  return !(AttachConsole(pid) && SetConsoleCtrlHandler(NULL, TRUE) && GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0));
}
#else
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>

static void lock(const char *name) { flock(open(name, O_CREAT | O_WRONLY, 0666), LOCK_EX); }

// Returns 1 in the daemon, if that is this program.
static int become_daemon(const char *name) { return fork() == 0 && daemon(1, 0) == 0; }

static int interrupt(int pid) { return kill(pid, SIGINT); }
#endif

static int touch(const char *name) {
  FILE *file = fopen(name, "a");
  return !file || fclose(file);
}

static const char *with_ending(const char *name, const char *ending) {
  static char text[4096];
  snprintf(text, sizeof text, "%s%s", name, ending);
  return text;
}

// Gives up after some minutes, so that a failed test leaves nothing behind for long.
static int wait_for(const char *name) {
  for (int round = 0; round < 15000 && access(name, F_OK); round++)
    usleep(20000);
  return access(name, F_OK) != 0;
}

static int linger(const char *name) {
  lock(name);
  return touch(with_ending(name, ".ready")) || wait_for(with_ending(name, ".go"));
}

static int copy(FILE *to) {
  for (int c; (c = getchar()) != EOF;)
    putc(c, to);
  return fclose(to);
}

int main(int argc, char **argv) {
  char *command = argv[0] + strlen(argv[0]);
  while (command > argv[0] && !strchr("/\\", command[-1]))
    command--;
  command = strtok(command, ".");
  if (!strcmp(command, "act") && argc > 1)
    command = *++argv;
  const char *argument = argv[1];
#define IS(name) (!strcmp(command, name))
  if (IS("true") || IS("false") || IS("exit"))
    return IS("exit") ? atoi(argument) : IS("false");
  if (IS("abort"))
    abort();
  if (IS("crash"))
    return *(volatile int *)0;
  if (IS("words")) {
    while (*++argv)
      printf("[%s]", *argv);
    return puts("") < 0;
  }
#ifdef _WIN32
  if (IS("line"))
    return puts(GetCommandLineA()) < 0;
#endif
  if (IS("lines")) {
    for (int number = 1; number <= atoi(argument); number++)
      printf("%d\n", number);
    return 0;
  }
  if (IS("copy"))
    return copy(argument ? fopen(argument, "w") : stdout);
  if (IS("complain"))
    return fputs("complaint\n", stderr) < 0;
  if (IS("printenv"))
    return !getenv(argument) || puts(getenv(argument)) < 0;
  if (IS("touch"))
    return touch(argument);
  if (IS("linger"))
    return linger(argument);
  if (IS("leave"))
    return become_daemon(argument) ? linger(argument) : wait_for(with_ending(argument, ".ready"));
  if (IS("interrupt"))
    return interrupt(atoi(argument));
  fprintf(stderr, "act: no command '%s'\n", command);
  return 2;
}
