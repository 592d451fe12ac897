// Interposes on the C library's functions that guards would disturb, by rewriting the GOT of every
// loaded object. Unlike LD_PRELOAD, that also works in a process that begins to check later on.
//
// A system call fails where an instruction would fault, so its buffers are opened first. The handlers
// of SIGSEGV and SIGTRAP must stay ours, and no thread may block those signals.
#include "guards.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

// What _FORTIFY_SOURCE calls instead.
ssize_t __read_chk(int, void *, size_t, size_t);
ssize_t __pread_chk(int, void *, size_t, off_t, size_t);
ssize_t __recv_chk(int, void *, size_t, size_t, int);
size_t __fread_chk(void *, size_t, size_t, size_t, FILE *);

static void take_back(struct guard *guard) {
  if (guard) guard->lent--;
}

#define BUFFERED(name, writes, bytes, parameters, ...)           \
  static intptr_t own_##name parameters {                        \
    struct guard *guard = lend_to_system(buffer, bytes, writes); \
    intptr_t result = (intptr_t)name(__VA_ARGS__);               \
    take_back(guard);                                            \
    return result;                                               \
  }

BUFFERED(read, true, size, (int file, void *buffer, size_t size), file, buffer, size)
BUFFERED(write, false, size, (int file, void *buffer, size_t size), file, buffer, size)
BUFFERED(pread, true, size, (int file, void *buffer, size_t size, off_t at), file, buffer, size, at)
BUFFERED(pwrite, false, size, (int file, void *buffer, size_t size, off_t at), file, buffer, size, at)
BUFFERED(recv, true, size, (int file, void *buffer, size_t size, int how), file, buffer, size, how)
BUFFERED(send, false, size, (int file, void *buffer, size_t size, int how), file, buffer, size, how)
BUFFERED(recvfrom, true, size, (int file, void *buffer, size_t size, int how, void *from, void *length),
         file, buffer, size, how, (struct sockaddr *)from, length)
BUFFERED(sendto, false, size, (int file, void *buffer, size_t size, int how, void *to, socklen_t length),
         file, buffer, size, how, (struct sockaddr *)to, length)
BUFFERED(getrandom, true, size, (void *buffer, size_t size, unsigned how), buffer, size, how)
BUFFERED(__read_chk, true, size, (int file, void *buffer, size_t size, size_t room), file, buffer,
         size, room)
BUFFERED(__pread_chk, true, size, (int file, void *buffer, size_t size, off_t at, size_t room), file,
         buffer, size, at, room)
BUFFERED(__recv_chk, true, size, (int file, void *buffer, size_t size, size_t room, int how), file,
         buffer, size, room, how)
BUFFERED(__fread_chk, true, size * count,
         (void *buffer, size_t room, size_t size, size_t count, FILE *file), buffer, room, size, count,
         file)
#define STREAMED(name, writes)                                                                      \
  BUFFERED(name, writes, size * count, (void *buffer, size_t size, size_t count, FILE *file), buffer, \
           size, count, file)
STREAMED(fread, true)
STREAMED(fwrite, false)
STREAMED(fread_unlocked, true)
STREAMED(fwrite_unlocked, false)

static size_t bytes_of(const char *text) { return text ? strlen(text) + 1 : 0; }
#define TEXTUAL(name, ...) BUFFERED(name, false, bytes_of(buffer), __VA_ARGS__)
TEXTUAL(puts, (char *buffer), buffer)
TEXTUAL(fputs, (char *buffer, FILE *file), buffer, file)
TEXTUAL(fopen, (char *buffer, char *how), buffer, how)
TEXTUAL(open, (char *buffer, int how, mode_t mode), buffer, how, mode)

// Parts that lie in one guard are usually neighbours. A guard beyond the room stays lent.
#define VECTORED(name, writes, vector, length, parameters, ...)                                \
  static ssize_t own_##name parameters {                                                       \
    struct guard *lent[16];                                                                    \
    size_t used = 0;                                                                           \
    for (ssize_t index = 0; vector && index < (ssize_t)length && index < UIO_MAXIOV; index++) { \
      struct guard *guard = lend_to_system(vector[index].iov_base, vector[index].iov_len, writes); \
      if (guard && used < sizeof lent / sizeof *lent) lent[used++] = guard;                    \
    }                                                                                          \
    ssize_t result = name(__VA_ARGS__);                                                        \
    while (used) take_back(lent[--used]);                                                      \
    return result;                                                                             \
  }

VECTORED(readv, true, parts, count, (int file, struct iovec *parts, int count), file, parts, count)
VECTORED(writev, false, parts, count, (int file, struct iovec *parts, int count), file, parts, count)
VECTORED(preadv, true, parts, count, (int file, struct iovec *parts, int count, off_t at), file, parts,
         count, at)
VECTORED(pwritev, false, parts, count, (int file, struct iovec *parts, int count, off_t at), file,
         parts, count, at)
VECTORED(preadv2, true, parts, count, (int file, struct iovec *parts, int count, off_t at, int how),
         file, parts, count, at, how)
VECTORED(pwritev2, false, parts, count, (int file, struct iovec *parts, int count, off_t at, int how),
         file, parts, count, at, how)
VECTORED(recvmsg, true, (message ? message->msg_iov : NULL), message->msg_iovlen,
         (int file, struct msghdr *message, int how), file, message, how)
VECTORED(sendmsg, false, (message ? message->msg_iov : NULL), message->msg_iovlen,
         (int file, struct msghdr *message, int how), file, message, how)

void keep_faults_open(sigset_t *blocked) {
  sigdelset(blocked, SIGSEGV);
  sigdelset(blocked, SIGTRAP);
}

static int own_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  if (number == SIGSEGV || number == SIGTRAP) return change_handler(number, action, old);
  if (!action) return sigaction(number, NULL, old);
  struct sigaction opened = *action;
  keep_faults_open(&opened.sa_mask);
  return sigaction(number, &opened, old);
}

static sighandler_t own_signal(int number, sighandler_t handler) {
  if (number != SIGSEGV && number != SIGTRAP) return signal(number, handler);
  struct sigaction old, action = {.sa_handler = handler, .sa_flags = SA_RESTART};
  return change_handler(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

#define MASKING(name)                                                \
  static int own_##name(int how, const sigset_t *set, sigset_t *old) { \
    if (!set || how == SIG_UNBLOCK) return name(how, set, old);      \
    sigset_t opened = *set;                                          \
    keep_faults_open(&opened);                                       \
    return name(how, &opened, old);                                  \
  }
MASKING(sigprocmask)
MASKING(pthread_sigmask)

#define OWN(name) {#name, own_##name}
#define OWN_64(name) OWN(name), {#name "64", own_##name}
static const struct {
  const char *name;
  void *function;
} replacements[] = {
    OWN(read), OWN(write), OWN_64(pread), OWN_64(pwrite), OWN(readv), OWN(writev), OWN_64(preadv),
    OWN_64(pwritev), OWN(preadv2), OWN(pwritev2), {"preadv64v2", own_preadv2},
    {"pwritev64v2", own_pwritev2}, OWN(recv), OWN(send), OWN(recvfrom), OWN(sendto), OWN(recvmsg),
    OWN(sendmsg), OWN(getrandom), OWN(fread), OWN(fwrite), OWN(fread_unlocked), OWN(fwrite_unlocked),
    OWN(__read_chk), OWN(__pread_chk), {"__pread64_chk", own___pread_chk}, OWN(__recv_chk),
    OWN(__fread_chk), OWN(puts), OWN(fputs), OWN_64(fopen), OWN_64(open),
    OWN(sigaction), OWN(signal), OWN(sigprocmask), OWN(pthread_sigmask),
};

// Through these, other processes, devices or the system use a buffer with no call that we see.
static const char *const exposing_prefixes[] = {
    "MPI_Init", "PMPI_Init", "mpi_init", "ucp_init", "ibv_reg_mr", "fi_getinfo", "io_uring_", "io_submit",
    "aio_read", "aio_write", "lio_listio", "vmsplice",
};

enum { MOST_LOOKS = 20, LOOK_MICROSECONDS = 10000 };

static enum exposure exposure;

static void replace(void **slot, const char *name, struct extent read_only) {
  for (size_t index = 0; index < sizeof exposing_prefixes / sizeof *exposing_prefixes; index++) {
    const char *prefix = exposing_prefixes[index];
    if (*name == *prefix && !strncmp(name, prefix, strlen(prefix)) && !exposure) exposure = EXPOSED;
  }
  for (size_t index = 0; index < sizeof replacements / sizeof *replacements; index++) {
    if (*name != *replacements[index].name || strcmp(name, replacements[index].name) ||
        *slot == replacements[index].function)
      continue;
    uint64_t page = (uint64_t)slot & -(uint64_t)PAGE_BYTES;
    bool is_sealed = page + PAGE_BYTES > read_only.start && page + PAGE_BYTES <= read_only.end;
    if (is_sealed && mprotect((void *)page, PAGE_BYTES, PROT_READ | PROT_WRITE)) {
      exposure = UNSAFE;
      return;
    }
    *slot = replacements[index].function;
    if (is_sealed) mprotect((void *)page, PAGE_BYTES, PROT_READ);
  }
}

static void rewrite(uint64_t base, const ElfW(Dyn) *dynamic, struct extent read_only) {
  uint64_t values[DT_NUM] = {0}, relative = 0;
  for (; dynamic->d_tag; dynamic++)
    if (dynamic->d_tag < DT_NUM) values[dynamic->d_tag] = dynamic->d_un.d_val;
    else if (dynamic->d_tag == DT_RELACOUNT) relative = dynamic->d_un.d_val;
  // The loader has added the base, unless the dynamic section is read-only.
#define ADDRESS(tag) (void *)(values[tag] + (values[tag] < base ? base : 0))
  const ElfW(Sym) *symbols = ADDRESS(DT_SYMTAB);
  const char *names = ADDRESS(DT_STRTAB);
  const ElfW(Rela) *tables[] = {ADDRESS(DT_JMPREL), ADDRESS(DT_RELA)};
#undef ADDRESS
  uint64_t bytes[] = {values[DT_PLTRELSZ], values[DT_RELASZ]};
  for (int table = 0; table < 2; table++) {
    for (uint64_t at = table ? relative : 0; at < bytes[table] / sizeof **tables; at++) {
      const ElfW(Rela) *entry = &tables[table][at];
      const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
      uint32_t type = ELF64_R_TYPE(entry->r_info);
      if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) && symbol->st_shndx == SHN_UNDEF)
        replace((void **)(base + entry->r_offset), names + symbol->st_name, read_only);
    }
  }
}

static int note_loads(struct dl_phdr_info *object, size_t size, void *loads) {
  *(uint64_t *)loads = object->dlpi_adds;
  return 1;
}

static int note_name(struct dl_phdr_info *object, size_t size, void *list) {
  return fprintf(list, "%s%c", object->dlpi_name, 0) < 0;
}

static int rewrite_object(struct dl_phdr_info *object, size_t size, void *wanted) {
  const struct link_map *map = wanted;
  if (object->dlpi_addr != map->l_addr || map->l_ld == _DYNAMIC) return 0;
  struct extent read_only = {0, 0};
  for (const ElfW(Phdr) *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum; each++)
    if (each->p_type == PT_GNU_RELRO)
      read_only = (struct extent){map->l_addr + each->p_vaddr, map->l_addr + each->p_vaddr + each->p_memsz};
  rewrite(map->l_addr, map->l_ld, read_only);
  return 1;
}

// Another thread may be relocating an object that is listed already. Opening it waits for that.
static void rewrite_all(void) {
  char *names = NULL;
  size_t bytes = 0;
  FILE *list = open_memstream(&names, &bytes);
  if (!list || dl_iterate_phdr(note_name, list) | fclose(list)) exposure = UNSAFE;
  for (char *name = names; name < names + bytes; name += strlen(name) + 1) {
    void *handle = dlopen(*name ? name : NULL, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map;
    if (!handle) continue;
    if (!dlinfo(handle, RTLD_DI_LINKMAP, &map)) dl_iterate_phdr(rewrite_object, map);
    dlclose(handle);
  }
  dlerror();
  free(names);
}

// glibc blocks its own signal 32 too, but only for a moment while it starts a thread.
static bool blocks_faults(const char *thread) {
  char path[64], status[4096] = "";
  snprintf(path, sizeof path, "/proc/self/task/%.16s/status", thread);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  ssize_t bytes = read(file, status, sizeof status - 1);
  close(file);
  const char *line = bytes > 0 ? strstr(status, "SigBlk:") : NULL;
  uint64_t blocked = line ? strtoull(line + strlen("SigBlk:"), NULL, 16) : 0;
  return blocked >> (SIGSEGV - 1) & 1 && !(blocked >> 31 & 1) && !strstr(status, "softwave worker");
}

// For what was blocked before we came. A thread that has blocked faults would die of one.
static void open_faults(void) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (number != SIGSEGV && number != SIGTRAP && !sigaction(number, NULL, &action) &&
        sigismember(&action.sa_mask, SIGSEGV))
      own_sigaction(number, &action, NULL);
  }
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, NULL, &blocked);
  own_pthread_sigmask(SIG_SETMASK, &blocked, NULL);
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *each; threads && exposure != UNSAFE && (each = readdir(threads));) {
    // It may be in a handler, or a worker of ours that has no name yet.
    for (int looks = 1; *each->d_name != '.' && blocks_faults(each->d_name); looks++) {
      if (looks == MOST_LOOKS) {
        exposure = UNSAFE;
        break;
      }
      usleep(LOOK_MICROSECONDS);
    }
  }
  if (threads) closedir(threads);
}

// Catches up with the objects that have been loaded. Calls come one at a time.
enum exposure interpose(void) {
  static uint64_t loads_seen;
  uint64_t loads = 0;
  dl_iterate_phdr(note_loads, &loads);
  if (loads == loads_seen) return exposure;
  rewrite_all();
  open_faults();
  loads_seen = loads;
  return exposure;
}
