// Preloaded into the server. It notes how much of each file was synced, and makes writes and syncs go wrong.
//
// `$DISK_NOTES/fault` holds `KIND PART SPARED`: the fault strikes the files under `$DISK_FOLDER` whose paths have PART,
// once SPARED of the calls that it applies to have gone well. When it strikes, `$DISK_NOTES/struck` appears.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_note(const char *name, int flags) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("DISK_NOTES"), name);
  return open(path, flags | O_CLOEXEC, 0600);
}

static int strikes(const char *wanted, int fd) {
  static int calls;
  char fault[256] = "", kind[64], part[64], link[64], path[4096] = "";
  int spared, note = open_note("fault", O_RDONLY);
  if (note < 0) return 0;
  int is_read = read(note, fault, sizeof fault - 1) > 0 && sscanf(fault, "%63s %63s %d", kind, part, &spared) == 3;
  close(note);
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  if (!is_read || strcmp(kind, wanted) != 0 || readlink(link, path, sizeof path - 1) < 0) return 0;
  const char *folder = getenv("DISK_FOLDER");
  if (strncmp(path, folder, strlen(folder)) != 0 || !strstr(path + strlen(folder), part)) return 0;
  if (__atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED) < spared) return 0;
  close(open_note("struck", O_WRONLY | O_CREAT));
  return 1;
}

static int fail(int cause) {
  errno = cause;
  return -1;
}

// As in the kernel, an append that runs into trouble is short, and only the next one fails. The gate overwrites only a few
// bytes of one sector, which cannot tear.
static ssize_t write_at(long call, int fd, const void *bytes, size_t count, off_t offset) {
  static __thread int was_short;
  int cause = strikes("tear", fd) ? EIO : strikes("fill", fd) ? ENOSPC : 0;
  if (cause && (was_short || count < 2 || call != SYS_write)) return fail(cause);
  was_short = cause;
  return syscall(call, fd, bytes, cause ? count / 2 : count, offset);
}

static int sync_and_note(long call, int fd) {
  struct stat before;
  if (fstat(fd, &before) != 0) return -1;
  if (strikes("skip-sync", fd)) return 0;
  if (strikes("fail-sync", fd)) return fail(EIO);
  if (syscall(call, fd) != 0) return -1;
  int notes = open_note("synced", O_WRONLY | O_APPEND | O_CREAT);
  dprintf(notes, "%lu %ld\n", (unsigned long)before.st_ino, (long)before.st_size);
  return close(notes);
}

ssize_t write(int fd, const void *bytes, size_t count) { return write_at(SYS_write, fd, bytes, count, 0); }
ssize_t pwrite(int fd, const void *bytes, size_t count, off_t at) { return write_at(SYS_pwrite64, fd, bytes, count, at); }
ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t at) { return pwrite(fd, bytes, count, at); }
int fsync(int fd) { return sync_and_note(SYS_fsync, fd); }
int fdatasync(int fd) { return sync_and_note(SYS_fdatasync, fd); }
