// Finds or starts Python, without touching the program's signal handlers, locale or stdio.
#define _GNU_SOURCE
#include "python.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct python python;

static char settings_file[PATH_MAX + 32], package_parent[PATH_MAX];

static void drop_last_name(char *path) {
  char *slash = strrchr(path, '/');
  if (slash) *slash = 0;
}

// At load, as the program may change its folder later.
__attribute__((constructor)) static void locate_library(void) {
  Dl_info self;
  char folder[PATH_MAX], absolute[PATH_MAX];
  if (!dladdr(&python, &self) || !realpath(self.dli_fname, package_parent)) return;
  // The file is softwave/_built/lib/NAME, and an SDK holds a link to it.
  for (int level = 0; level < 4; level++) drop_last_name(package_parent);
  snprintf(folder, sizeof folder, "%s", self.dli_fname);
  drop_last_name(folder);
  if (realpath(folder, absolute))
    snprintf(settings_file, sizeof settings_file, "%s/softwave-python.txt", absolute);
}

__attribute__((format(printf, 1, 2))) static bool fail(const char *format, ...) {
  va_list values;
  va_start(values, format);
  dprintf(STDERR_FILENO, "softwave: ");
  vdprintf(STDERR_FILENO, format, values);
  dprintf(STDERR_FILENO, "\n");
  va_end(values);
  return false;
}

struct installation {
  char executable[PATH_MAX], library[PATH_MAX];
};

static void read_line(FILE *file, const char *variable, char line[PATH_MAX]) {
  if (file && fgets(line, PATH_MAX, file))
    line[strcspn(line, "\n")] = 0;
  else
    snprintf(line, PATH_MAX, "%s", getenv(variable) ?: "");
}

static void read_installation(struct installation *found) {
  FILE *file = fopen(settings_file, "re");
  read_line(file, "SOFTWAVE_PYTHON", found->executable);
  read_line(file, "SOFTWAVE_LIBPYTHON", found->library);
  if (file) fclose(file);
}

static bool find_functions(void *library) {
#define FIND(result, name, ...)                 \
  if (!(python.name = dlsym(library, #name)))   \
    return fail("this program's Python lacks %s; softwave needs CPython 3.11 or later", #name);
  PYTHON_FUNCTIONS(FIND)
#undef FIND
  python.keyboard_interrupt = dlsym(library, "PyExc_KeyboardInterrupt");
  return true;
}

struct status {
  int type;
  const char *function, *message;
  int exit_code;
};

// PyPreConfig has begun with these fields since 3.8.
struct preconfig {
  int origin, parse_argv, isolated, use_environment, configure_locale, coerce_c_locale,
      coerce_c_locale_warn, utf8_mode, dev_mode, allocator, later_fields[32];
};
enum { PLAIN_MALLOC = 3 };

static bool initialise(void *library, char *executable) {
#define CALL(result, name, ...) ((result(*)(__VA_ARGS__))dlsym(library, #name))
  struct preconfig preconfig;
  CALL(void, PyPreConfig_InitIsolatedConfig, void *)(&preconfig);
  preconfig.utf8_mode = 1;
  // LeakSanitizer cannot see the pointers in Python's own arenas.
  if (__lsan_disable) preconfig.allocator = PLAIN_MALLOC;
  struct status status = CALL(struct status, Py_PreInitialize, void *)(&preconfig);
  // PyConfig's layout changes with each version, so only Python's own functions touch it.
  // Python finds its virtual environment from argv[0].
  uint64_t config[512];
  CALL(void, PyConfig_InitIsolatedConfig, void *)(config);
  if (!status.type)
    status = CALL(struct status, PyConfig_SetBytesArgv, void *, ptrdiff_t, char **)(config, 1,
                                                                                  &executable);
  if (!status.type) status = CALL(struct status, Py_InitializeFromConfig, void *)(config);
  CALL(void, PyConfig_Clear, void *)(config);
#undef CALL
  return !status.type || fail("cannot start %s: %s", executable, status.message ?: "it gave up");
}

// Python takes over SIGINT when this module is first imported, whatever it was told at start.
static void import_signal_harmlessly(void) {
  sigset_t interrupt, mask;
  struct sigaction action;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  pthread_sigmask(SIG_BLOCK, &interrupt, &mask);
  sigaction(SIGINT, NULL, &action);
  if (!python.PyImport_ImportModule("_signal")) python.PyErr_Clear();
  sigaction(SIGINT, &action, NULL);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

bool open_python(void) {
  void *library = RTLD_DEFAULT;
  int (*is_running)(void) = dlsym(library, "Py_IsInitialized");
  if (is_running && is_running()) return find_functions(library);

  int (*is_ending)(void) = dlsym(library, "Py_IsFinalizing") ?: dlsym(library, "_Py_IsFinalizing");
  if (is_ending && is_ending())
    return fail("the program's first call comes as its Python ends; make one earlier");

  static struct installation found;
  read_installation(&found);
  if (!*found.executable)
    return fail("cannot tell which Python to use; start this program with `softwave run`");
  if (access(found.executable, X_OK))
    return fail("%s is gone; start this program with `softwave run`", found.executable);
  if (!is_running && !*found.library)
    return fail(
        "%s has no shared library, which compiled programs need. Install it (on Debian and "
        "Ubuntu, `apt install libpython3-dev`), or use a Python built with --enable-shared",
        found.executable);
  // Global, because extension modules expect the process to hold Python's symbols.
  if (!is_running && !(library = dlopen(found.library, RTLD_NOW | RTLD_GLOBAL)))
    return fail("cannot load Python: %s", dlerror());
  if (!find_functions(library) || !initialise(library, found.executable)) return false;
  python.embedded = true;
  import_signal_harmlessly();
  python.PyEval_SaveThread();
  return true;
}

object *import_entries(void) {
  object *path = python.PySys_GetObject("path");
  object *parent = python.PyUnicode_DecodeFSDefault(package_parent);
  if (!parent) return NULL;
  if (path && !python.PySequence_Contains(path, parent))
    python.PyList_Insert(path, python.embedded ? 0 : PTRDIFF_MAX, parent);
  python.Py_DecRef(parent);
  object *startup = python.PyImport_ImportModule("softwave.abi.startup");
  if (!startup) return NULL;
  object *entries = python.PyObject_CallMethod(startup, "start", "i", python.embedded);
  python.Py_DecRef(startup);
  return entries;
}
