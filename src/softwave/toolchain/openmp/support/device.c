// What LLVM's OpenMP device runtime expects of a C library, and the settings of AMD's libraries.
// Text goes to the host as HIP's printf sends it: the format, then each argument in turn.
#include "library.h"

#define SETTING(type, name, value) const type __attribute__((address_space(4))) __oclc_##name = value
SETTING(_Bool, finite_only_opt, FINITE_ONLY);
SETTING(_Bool, unsafe_math_opt, UNSAFE_MATH);
SETTING(_Bool, daz_opt, 0);
SETTING(_Bool, correctly_rounded_sqrt32, 1);
SETTING(_Bool, wavefrontsize64, __AMDGCN_WAVEFRONT_SIZE == 64);
SETTING(int, wavefrontsize_log2, __AMDGCN_WAVEFRONT_SIZE == 64 ? 6 : 5);
SETTING(int, ISA_version, ISA_VERSION);

word __ockl_printf_begin(word version);
word __ockl_printf_append_args(word message, unsigned count, word, word, word, word, word, word,
                               word, unsigned is_last);

void *stdout;

static _Bool is_among(char letter, const char *letters) {
  while (*letters && *letters != letter) letters++;
  return *letters;
}

struct reader {
  const char *format, *arguments;
  const char *text;  // the rest of the string that is being sent, if one is
  word offset, size;
  _Bool in_conversion, is_wide;
};

// The arguments are the members of a structure.
static word take(struct reader *r, word bytes) {
  r->offset = (r->offset + bytes - 1 & -bytes) + bytes;
  if (r->offset > r->size) return 0;
  const char *address = r->arguments + r->offset - bytes;
  return bytes == 8 ? *(const word *)address : (word)*(const int *)address;
}

// Gives the message's next eight bytes, or false at its end.
static _Bool next_word(struct reader *r, word *result) {
  while (!r->text) {
    char letter = *r->format++;
    if (!letter) return 0;
    if (!r->in_conversion) {
      r->in_conversion = letter == '%';
      r->is_wide = 0;
    } else if (is_among(letter, "ljztL")) {
      r->is_wide = 1;
    } else if (letter == '%') {
      r->in_conversion = 0;
    } else if (!is_among(letter, "-+ #'.0123456789h")) {
      r->in_conversion = letter == '*';
      *result = take(r, r->is_wide || is_among(letter, "fFeEgGaAspn") ? 8 : 4);
      if (letter != 's') return 1;
      r->text = *result ? (const char *)*result : "(null)";
    }
  }
  *result = 0;
  for (int shift = 0; shift < 64 && r->text; shift += 8) {
    unsigned char letter = *r->text;
    *result |= (word)letter << shift;
    r->text = letter ? r->text + 1 : 0;
  }
  return 1;
}

// One place sends everything, because each copy of AMD's protocol is costly to translate.
__attribute__((noinline)) int rpc_fprintf(void *file, const char *format, void *arguments,
                                          word size) {
  struct reader reader = {format, arguments, format, 0, size};
  word message = __ockl_printf_begin(0);
  for (_Bool more = 1; more;) {
    word words[7] = {0};
    unsigned count = 0;
#pragma nounroll
    while (count < 7 && (more = next_word(&reader, &words[count]))) count++;
    message = __ockl_printf_append_args(message, count, words[0], words[1], words[2], words[3],
                                        words[4], words[5], words[6], !more);
  }
  return message;
}

__attribute__((weak)) int puts(const char *text) {
  return rpc_fprintf(stdout, "%s\n", &text, sizeof text);
}

__attribute__((weak)) int putchar(int letter) {
  rpc_fprintf(stdout, "%c", &letter, sizeof letter);
  return (unsigned char)letter;
}

__attribute__((weak)) void abort(void) { __builtin_trap(); }
