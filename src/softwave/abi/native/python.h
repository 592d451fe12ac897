// The few functions of CPython that the bridge needs, looked up at run time so that one build
// serves every version.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct object object;

#define PYTHON_FUNCTIONS(X)                                       \
  X(int, Py_IsInitialized, void)                                  \
  X(int, PyGILState_Check, void)                                  \
  X(int, PyGILState_Ensure, void)                                 \
  X(void, PyGILState_Release, int)                                \
  X(void *, PyGILState_GetThisThreadState, void)                  \
  X(void *, PyEval_SaveThread, void)                              \
  X(void, PyEval_RestoreThread, void *)                           \
  X(object *, Py_VaBuildValue, const char *, va_list)             \
  X(object *, PyObject_CallObject, object *, object *)            \
  X(object *, PyObject_CallMethod, object *, const char *, const char *, ...) \
  X(object *, PyImport_ImportModule, const char *)                \
  X(object *, PySys_GetObject, const char *)                      \
  X(object *, PyUnicode_DecodeFSDefault, const char *)            \
  X(int, PySequence_Contains, object *, object *)                 \
  X(int, PyList_Insert, object *, ptrdiff_t, object *)            \
  X(unsigned long long, PyLong_AsUnsignedLongLongMask, object *)  \
  X(void, Py_DecRef, object *)                                    \
  X(int, PyErr_ExceptionMatches, object *)                        \
  X(void, PyErr_Clear, void)                                      \
  X(void, PyErr_SetInterrupt, void)                               \
  X(void, PyErr_WriteUnraisable, object *)

// These exist only in a program built with a sanitizer.
__attribute__((weak, visibility("default"))) void __lsan_disable(void), __lsan_enable(void);

struct python {
#define FIELD(result, name, ...) result (*name)(__VA_ARGS__);
  PYTHON_FUNCTIONS(FIELD)
#undef FIELD
  object **keyboard_interrupt;
  bool embedded;  // started by us, not by the program
};

extern struct python python;

// Finds the running Python or starts one, and leaves the GIL as it was. Says why if it cannot.
bool open_python(void);
// With the GIL. Returns NULL with an exception set.
object *import_entries(void);
