// Hands every call to AMD's library of the same soname, if the loader could have found one.
//
// The SDK comes first in LD_LIBRARY_PATH, ahead of any RUNPATH and of the system's folders, and so
// would hide a library that computes behind one that does not. This text follows stubs.c.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>

// Whether an object names a symbol or a library. In glibc a handle and a link map are the same.
static bool has_name(const struct link_map *object, const char *name) {
  uintptr_t strings = 0, bytes = 0;
  for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
    if (entry->d_tag == DT_STRSZ) bytes = entry->d_un.d_val;
  }
  if (strings < object->l_addr) strings += object->l_addr;  // not relocated if read-only: the vDSO
  return memmem((const void *)strings, bytes, name, strlen(name) + 1);
}

static void *open_in(const char *folder, int length) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s/" BRIDGE, length, folder);
  if (!access(path, F_OK)) return NULL;  // the folder is softwave's
  snprintf(path, sizeof path, "%.*s/" SONAME, length, folder);
  if (access(path, F_OK)) return NULL;
  void *library = dlopen(path, RTLD_LAZY);
  static bool is_said;
  if (!library && !is_said) {
    is_said = true;
    dprintf(STDERR_FILENO, "softwave: its own library stands in for %s: %s\n", path, dlerror());
  }
  // A link to this library, or a copy of it, would pass each call round for ever.
  return library && !has_name(library, BRIDGE) ? library : NULL;
}

// Any object that is loaded may be the one that asked for us.
static void *open_by_search_path(struct link_map *object) {
  Dl_serinfo size, *search;
  if (dlinfo(object, RTLD_DI_SERINFOSIZE, &size) || !(search = malloc(size.dls_size))) return NULL;
  *search = size;
  void *library = NULL;
  if (!dlinfo(object, RTLD_DI_SERINFO, search))
    for (unsigned i = 0; i < search->dls_cnt && !library; i++)
      library = open_in(search->dls_serpath[i].dls_name, PATH_MAX);
  free(search);
  return library;
}

// Whatever its format, the cache holds each library's path as a C string.
static void *open_by_cache(void) {
  FILE *cache = fopen("/etc/ld.so.cache", "re");
  if (!cache) return NULL;
  void *library = NULL;
  char *text = NULL;
  for (size_t room = 0; !library && getdelim(&text, &room, 0, cache) > 0;) {
    const char *name = strrchr(text, '/');
    if (*text == '/' && !strcmp(name + 1, SONAME)) library = open_in(text, name - text);
  }
  free(text);
  fclose(cache);
  return library;
}

static void forward_to(void *library) {
  for (struct stub *stub = &stubs; *stub->names;) {
    stub->in_amd_library = dlsym(library, stub->names);
    stub = (struct stub *)(((uintptr_t)strchr(cxx_name(stub), 0) + 8) & -8);
  }
  // Everything is already bound to our copy of the data, and AMD's library may be too.
  for (const struct table *table = tables; table->address; table++) {
    const void *data = dlsym(library, table->name);
    if (data) memcpy(table->address, data, table->bytes);
  }
  dlerror();  // forgets the names that it lacks
}

// Reading data cannot fail, so the time to speak is when a binary that names some is loaded.
static void warn_of_tables(const struct link_map *object) {
  for (const struct table *table = tables; table->address; table++)
    if (has_name(object, table->name))
      dprintf(STDERR_FILENO, "softwave: %s names %s, which holds only zeros: " REASON "\n",
              *object->l_name ? object->l_name : "the program", table->name);
}

__attribute__((constructor)) static void give_way(void) {
  void *library = NULL;
  for (struct link_map *object = _r_debug.r_map; object && !library; object = object->l_next)
    library = open_by_search_path(object);
  if (library || (library = open_by_cache())) return forward_to(library);
  for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
    if (!has_name(object, BRIDGE)) warn_of_tables(object);
}
