// `actor NAME ADDRESS` does the steps in the file plans/NAME, one on each line, and writes what each showed to
// seen/NAME. Its exit status follows from all of that, so any step that is disturbed can change its verdict.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static const char *name, *host;

static unsigned long hash(const char *text, long size) {
  unsigned long sum = 5381;
  while (size-- > 0)
    sum = sum * 33 + *text++;
  return sum % 1000003;
}

static long outcome(long result) { return result < 0 ? -errno : 0; }

static long contents(int file) {
  char text[4096];
  long size = file < 0 ? -1 : read(file, text, sizeof text);
  return size < 0 ? -errno : (long)hash(text, size);
}

static long put(int file) { return outcome(file < 0 ? -1 : write(file, name, strlen(name))); }

static long list(const char *path) {
  DIR *folder = opendir(path);
  long sum = folder ? 0 : -errno;
  for (struct dirent *entry; folder && (entry = readdir(folder));)
    sum += hash(entry->d_name, strlen(entry->d_name));
  return sum;
}

// `where` is a port, `@name` or a path. Returns the socket, or -1.
static int reach(const char *where, int listens) {
  struct sockaddr_in inet = {AF_INET, htons(atoi(where)), {inet_addr(host)}};
  struct sockaddr_un local = {AF_UNIX};
  snprintf(local.sun_path, sizeof local.sun_path, "%s%s", where, *where == '@' ? host : "");
  *local.sun_path = *where == '@' ? 0 : *where;
  int is_port = atoi(where), end = socket(is_port ? AF_INET : AF_UNIX, SOCK_STREAM, 0);
  struct sockaddr *address = is_port ? (void *)&inet : (void *)&local;
  socklen_t size = is_port ? sizeof inet : sizeof local;
  setsockopt(end, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  int failed = listens ? bind(end, address, size) || listen(end, 8) : connect(end, address, size);
  return failed ? close(end), -1 : end;
}

// Leaves a process that tells each client how many came before it, and notes that in `log`.
static long serve(const char *where, const char *log) {
  int end = reach(where, 1);
  if (end < 0 || fork())
    return close(end), end < 0;
  dup2(end, 0);
  close_range(1, 99, 0);
  for (char count = 0, request = 0; request != 'q'; count++) {
    int client = accept(0, NULL, NULL), file;
    if (read(client, &request, 1) != 1)
      continue;
    if (request == 'q')
      close(0);
    put(file = open(log, O_WRONLY | O_CREAT | O_APPEND, 0644));
    close(file);
    send(client, &count, 1, MSG_NOSIGNAL);
    close(client);
  }
  _exit(0);
}

static long ask(const char *where, char request) {
  int end = reach(where, 0);
  return end >= 0 && write(end, &request, 1) == 1 && read(end, &request, 1) == 1 ? request : -1;
}

// Keeps a socket or a lock for a moment.
static long hold(int held, int failed) { return usleep(3000), close(held), failed; }

static long step(const char *verb, const char *a, const char *b) {
  struct stat found;
  char memory[128];
  snprintf(memory, sizeof memory, "/actor-%s", host);
  int held;
#define IS(word) (!strcmp(verb, word))
  return IS("nap")       ? usleep(1000 * atoi(a))
         : IS("read")    ? contents(open(a, O_RDONLY))
         : IS("stat")    ? (stat(a, &found) ? -errno : (long)found.st_mode)
         : IS("list")    ? list(a)
         : IS("write")   ? put(open(a, O_WRONLY | O_CREAT | O_TRUNC, 0644))
         : IS("create")  ? put(open(a, O_WRONLY | O_CREAT | O_EXCL, 0644))
         : IS("append")  ? put(open(a, O_WRONLY | O_CREAT | O_APPEND, 0644))
         : IS("patch")   ? put(open(a, O_RDWR))
         : IS("remove")  ? outcome(remove(a))
         : IS("mkdir")   ? outcome(mkdir(a, 0755))
         : IS("chmod")   ? outcome(chmod(a, 0700 + 010 * (name[1] % 8)))
         : IS("rename")  ? outcome(rename(a, b))
         : IS("link")    ? outcome(link(a, b))
         : IS("symlink") ? outcome(symlink(strrchr(a, '/') + 1, b))
         : IS("lock")    ? (held = open(a, O_RDONLY), hold(held, flock(held, LOCK_EX | LOCK_NB)))
         : IS("bind")    ? (held = reach(a, 1), hold(held, held < 0))
         : IS("serve")   ? serve(a, b)
         : IS("ask")     ? ask(a, 'a')
         : IS("stop")    ? ask(a, 'q')
         : IS("share")   ? put(shm_open(memory, O_RDWR | O_CREAT, 0600))
         : IS("peek")    ? contents(shm_open(memory, O_RDONLY, 0))
         : IS("unshare") ? outcome(shm_unlink(memory))
                         : (abort(), 0);
}

int main(int count, char **words) {
  name = words[1], host = words[2];
  char path[64], line[256], verb[64], a[64], b[64], seen[4096] = "";
  snprintf(path, sizeof path, "plans/%s", name);
  FILE *plan = fopen(path, "r");
  while (fgets(line, sizeof line, plan) && sscanf(line, "%63s %63s %63s", verb, a, b) == 3)
    sprintf(seen + strlen(seen), "%s %s %s: %ld\n", verb, a, b, step(verb, a, b));
  snprintf(path, sizeof path, "seen/%s", name);
  FILE *out = fopen(path, "w");
  fputs(seen, out);
  return fclose(out) || hash(seen, strlen(seen)) % 2;
}
