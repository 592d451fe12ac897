// An append-only log in a mapped file, or in memory. It holds no descriptor, which the program
// could close and reuse at any moment, and what was appended outlasts a crash.
//
// The file has a header, the bytes appended, then padding. logs.py reads it.
#include "profile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { GROWTH_BYTES = 1 << 20 };

struct log_header {
  atomic_ullong used;  // bytes after the header
  uint64_t error;      // an errno. Nothing is appended after one, so the log has no gaps.
};

struct log {
  pthread_mutex_t lock;
  struct log_header *header;  // the start of the mapping; NULL if not even that could be written
  uint64_t size, claimed;     // of the mapping, and of the pages known to have storage
  char path[];                // empty for a log in memory
};

// Returns an errno. Past its limit on files, the program would be killed by SIGXFSZ.
static int lengthen_file(const char *path, uint64_t needed, uint64_t *size) {
  struct rlimit limit;
  if (!getrlimit(RLIMIT_FSIZE, &limit)) *size = smaller(*size, limit.rlim_cur);
  if (*size < needed) return EFBIG;
  return truncate(path, *size) ? errno : 0;
}

// On a full disk our own store would raise SIGBUS, where one by the kernel only fails. What
// it stores does not matter.
static int claim_pages(struct log *log, char *start, uint64_t needed) {
  for (; log->claimed < needed; log->claimed += PAGE_BYTES)
    if (syscall(SYS_getcpu, start + log->claimed, NULL, NULL) && errno == EFAULT) return ENOSPC;
  return 0;
}

static int make_room(struct log *log, uint64_t needed) {
  if (needed > log->size) {
    uint64_t size = needed + GROWTH_BYTES;
    int error = *log->path ? lengthen_file(log->path, needed, &size) : 0;
    if (error) return error;
    if (*log->path) madvise(log->header, log->size, MADV_DONTNEED);  // the file keeps the bytes
    void *moved = mremap(log->header, log->size, size, MREMAP_MAYMOVE);
    if (moved == MAP_FAILED) return errno;
    log->header = moved;
    log->size = size;
  }
  return claim_pages(log, (char *)log->header, needed);
}

// The file must exist, and be empty. It stays so if it cannot be written.
EXPORT struct log *sw_log_open(const char *path) {
  struct log *log = calloc(1, sizeof *log + strlen(path) + 1);
  if (!log) return NULL;
  pthread_mutex_init(&log->lock, NULL);
  strcpy(log->path, path);
  log->size = GROWTH_BYTES;
  if (*path && lengthen_file(path, sizeof *log->header, &log->size)) return log;
  int file = *path ? open(path, O_RDWR | O_CLOEXEC) : -1;
  int flags = *path ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
  void *start = mmap(NULL, log->size, PROT_READ | PROT_WRITE, flags, file, 0);
  if (file >= 0) close(file);
  if (start != MAP_FAILED && !claim_pages(log, start, sizeof *log->header))
    log->header = memset(start, 0, sizeof *log->header);
  else if (*path)
    (void)!truncate(path, 0);
  return log;
}

void append_parts(struct log *log, const struct iovec *parts, int count) {
  uint64_t bytes = 0;
  for (int index = 0; index < count; index++) bytes += parts[index].iov_len;
  pthread_mutex_lock(&log->lock);
  if (log->header && !log->header->error) {
    int error = make_room(log, sizeof *log->header + log->header->used + bytes);
    char *end = (char *)(log->header + 1) + log->header->used;
    for (int index = 0; !error && index < count; index++)
      end = mempcpy(end, parts[index].iov_base, parts[index].iov_len);
    log->header->used += error ? 0 : bytes;
    log->header->error = error;
  }
  pthread_mutex_unlock(&log->lock);
}

EXPORT void sw_log_append(struct log *log, void *data, uint64_t bytes) {
  append_parts(log, &(struct iovec){data, bytes}, 1);
}

// Returns how many bytes the log has, or -1 if it has failed. If they fit, they are moved to `out`.
EXPORT int64_t sw_log_drain(struct log *log, void *out, int64_t room) {
  pthread_mutex_lock(&log->lock);
  int64_t bytes = log->header && !log->header->error ? (int64_t)log->header->used : -1;
  if (bytes >= 0 && bytes <= room) {
    memcpy(out, log->header + 1, bytes);
    log->header->used = 0;
  }
  pthread_mutex_unlock(&log->lock);
  return bytes;
}
