// The functions of libamdhip64 that must work without Python: before `main`, in a forked child, or
// to explain why Python did not start. They follow the generated trampolines and `statuses`.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, MISSING_CONFIGURATION = 52, UNKNOWN = 999 };
enum { INVALID_CHANNEL_DESCRIPTOR = 911, INVALID_TEXTURE = 912 };  // both since ROCm 7

struct fat_binary_wrapper {
  uint32_t magic, version;
  const void *container;
};

EXPORT void *__hipRegisterFatBinary(const struct fat_binary_wrapper *wrapper) {
  return softwave_add_fat_binary(wrapper->container);
}

// At exit it stays, for destructors that run later may still launch its kernels.
EXPORT void __hipUnregisterFatBinary(struct fat_binary *fat_binary) {
  if (!fat_binary) return;
  bool stays = softwave_exiting();
  if (stays ? fat_binary->matters_at_exit : fat_binary->loaded)
    unload_fat_binary((uintptr_t)fat_binary, stays);
  if (!stays) softwave_remove_fat_binary(fat_binary);
}

EXPORT void __hipRegisterFunction(void *owner, const void *stub, char *unused, const char *name) {
  softwave_add_symbol((struct symbol){.owner = owner, .host_address = stub, .name = name});
}

EXPORT void __hipRegisterVar(void *owner, const void *shadow, char *unused, const char *name) {
  softwave_add_symbol((struct symbol){.owner = owner, .host_address = shadow, .name = name});
}

// Host code may use the variable before its first HIP call, so the storage is made here.
EXPORT void __hipRegisterManagedVar(void *owner, void **pointer, const void *initial,
                                    const char *name, size_t size, unsigned alignment) {
  if (!*pointer) {  // several files register a template's or an inline variable
    size_t unit = alignment ?: 1;
    char *pages = mmap(NULL, size + unit, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
      fprintf(stderr, "softwave: no memory for the %zu bytes of __managed__ %s\n", size, name);
      abort();
    }
    *pointer = memcpy(pages + -(uintptr_t)pages % unit, initial, size);
  }
  softwave_add_symbol((struct symbol){NULL, owner, *pointer, name, size ?: 1, pointer});
}

// The calls that would bind these say that textures are not supported.
EXPORT void __hipRegisterTexture(void) {}
EXPORT void __hipRegisterSurface(void) {}

typedef struct {
  uint32_t x, y, z;
} dim3;

// A stack, because a launch's arguments may themselves launch kernels.
enum { MOST_NESTED_LAUNCHES = 32 };
static _Thread_local struct {
  struct configuration {
    dim3 grid, block;
    size_t shared_bytes;
    void *stream;
  } stack[MOST_NESTED_LAUNCHES];
  unsigned next;
} launches;

// It wraps round: an exception among a launch's arguments leaves an entry that is never popped.
EXPORT int __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void *stream) {
  launches.stack[launches.next++ % MOST_NESTED_LAUNCHES] =
      (struct configuration){grid, block, shared_bytes, stream};
  return SUCCESS;
}

EXPORT int __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, void **stream) {
  struct configuration top = {0};
  int status = launches.next ? SUCCESS : MISSING_CONFIGURATION;
  if (launches.next) top = launches.stack[--launches.next % MOST_NESTED_LAUNCHES];
  *grid = top.grid, *block = top.block, *shared_bytes = top.shared_bytes, *stream = top.stream;
  return status;
}

static const struct status *find_status(int code) {
  if (MAJOR < 7 && (code == INVALID_CHANNEL_DESCRIPTOR || code == INVALID_TEXTURE)) return NULL;
  for (size_t index = 0; index < sizeof statuses / sizeof *statuses; index++)
    if (statuses[index].code == code) return &statuses[index];
  return NULL;
}

static const struct status *describe(int code) { return find_status(code) ?: find_status(UNKNOWN); }

EXPORT const char *hipGetErrorName(int code) { return describe(code)->name; }
EXPORT const char *hipGetErrorString(int code) { return describe(code)->text; }

// These give an answer even where they fail.
EXPORT int hipDrvGetErrorName(int code, const char **name) {
  if (name) *name = describe(code)->name;
  return name && find_status(code) ? SUCCESS : INVALID_VALUE;
}

EXPORT int hipDrvGetErrorString(int code, const char **text) {
  if (!text) return INVALID_VALUE;
  *text = describe(code)->text;
  return code == UNKNOWN || strcmp(*text, describe(UNKNOWN)->text) ? SUCCESS : INVALID_VALUE;
}

struct channel_format {
  int x, y, z, w, kind;
};

EXPORT struct channel_format hipCreateChannelDesc(int x, int y, int z, int w, int kind) {
  return (struct channel_format){x, y, z, w, kind};
}

// Host code built by ROCm 5's compiler converts halves through these. `_Float16` would link in the
// compiler's own functions of these names, which are hidden and so would hide ours.
union single {
  float value;
  uint32_t bits;
};
enum { REBIAS = (127 - 15) << 23, SMALLEST_NORMAL = 127 - 14 };

EXPORT float __gnu_h2f_ieee(uint16_t half) {
  uint32_t magnitude = half & 0x7fff;
  union single result = {.bits = (magnitude << 13) + (magnitude < 0x7c00 ? REBIAS : 2 * REBIAS)};
  if (magnitude < 0x400) result.value = magnitude * 0x1p-24f;
  result.bits |= (uint32_t)(half & 0x8000) << 16;
  return result.value;
}

EXPORT uint16_t __gnu_f2h_ieee(float value) {
  uint32_t bits = (union single){value}.bits, sign = bits >> 16 & 0x8000;
  uint32_t magnitude = bits & 0x7fffffff, exponent = magnitude >> 23;
  if (magnitude >= 0x47800000) return sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00);
  bool is_normal = exponent >= SMALLEST_NORMAL;
  uint32_t wide = is_normal ? magnitude - REBIAS : (magnitude & 0x7fffff) | 0x800000;
  uint32_t shift = is_normal ? 13 : 13 + SMALLEST_NORMAL - exponent;
  if (shift > 24) return sign;
  return sign | (wide + (1u << (shift - 1)) - 1 + (wide >> shift & 1)) >> shift;  // ties to even
}
