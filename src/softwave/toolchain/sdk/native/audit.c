// Puts softwave's runtime in place of a ROCm install's, for `--rocm`. See rtld-audit(7).
//
// LD_LIBRARY_PATH would lose to DT_RPATH and to dlopen with a path. LD_PRELOAD would lose to the
// latter, and would put the runtime into every shell and compiler. LD_AUDIT names this file as
// SDK/runtime/NAME.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const RUNTIME[] = {"libamdhip64.so", "libhsa-runtime64.so"};
static char folder[PATH_MAX / 2];

static const char *last_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

// Runs our tool in place of one of the same name, which would ask the kernel's driver for the GPU.
// Compilers and CMake call these by their full paths, so PATH does not reach them.
static void replace_tool(int count, char **words, char **environment) {
  const char *program = (const char *)getauxval(AT_EXECFN);
  char ours[PATH_MAX];
  if (!program || !count) return;
  snprintf(ours, sizeof ours, "%s/bin/%s", folder, last_name(program));
  char *dash = strrchr(ours, '-');  // Debian puts LLVM's version after some names
  if (dash && !dash[1 + strspn(dash + 1, "0123456789")]) *dash = 0;
  struct stat wanted, running;
  if (stat(ours, &wanted) || stat(program, &running)) return;
  if (wanted.st_dev == running.st_dev && wanted.st_ino == running.st_ino) return;
  // The words of a script begin with its interpreter and at most one argument for that.
  int first = 0;
  for (int index = 1; index < count && index < 3; index++)
    if (!strcmp(words[index], program)) first = index;
  execve(ours, words + first, environment);
}

__attribute__((constructor)) static void start(int count, char **words, char **environment) {
  Dl_info self;
  if (!dladdr(folder, &self)) return;
  int length = (int)(last_name(self.dli_fname) - self.dli_fname) - 1;
  snprintf(folder, sizeof folder, "%.*s", length, self.dli_fname);
  replace_tool(count, words, environment);
}

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned step) {
  static char ours[PATH_MAX], resolved[PATH_MAX];  // the loader holds its lock
  for (size_t index = 0; step == LA_SER_ORIG && index < sizeof RUNTIME / sizeof *RUNTIME; index++) {
    size_t length = strlen(RUNTIME[index]);
    const char *file = last_name(name);
    if (strncmp(file, RUNTIME[index], length) || (file[length] && file[length] != '.')) continue;
    // The major version picks the release to behave as, and libX.so has it in its link's target.
    if (!file[length] && file != name && realpath(name, resolved) &&
        !strncmp(last_name(resolved), RUNTIME[index], length))
      file = last_name(resolved);
    if (file[length]) length += 1 + strcspn(file + length + 1, ".");
    snprintf(ours, sizeof ours, "%s/../lib/%.*s", folder, (int)length, file);
    return ours;
  }
  return (char *)name;
}
