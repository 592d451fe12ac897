// Carries a call from any thread into Python, and minds threads that end, forks and the exit.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xmmintrin.h>

#include "bridge.h"
#include "python.h"
#include "replays.h"

enum { DEFAULT_FLOAT_CONTROL = 0x1f80, GIL_WAS_UNLOCKED = 1 };

// What destroys C++'s thread_local objects. It runs before anything else at a thread's end, and
// before every atexit function.
int __cxa_thread_atexit_impl(void (*)(void *), void *, void *library);

// Preloaded under `--clock model`.
__attribute__((weak, visibility("default"))) void softwave_clock_enter(void), softwave_clock_leave(void);

static pthread_once_t opening = PTHREAD_ONCE_INIT;
static atomic_bool started, usable, forked, stopped;
static atomic_bool main_has_ended, exiting, finishes_again, must_abort;
static object *entries;
static _Thread_local struct {
  int depth;
  bool has_state;
} thread;

static bool on_main_thread(void) { return syscall(SYS_gettid) == getpid(); }

EXPORT bool softwave_exiting(void) { return exiting || main_has_ended; }

// A signal is blocked while its handler runs.
static bool is_handling(int number) {
  sigset_t blocked;
  struct sigaction action;
  pthread_sigmask(SIG_SETMASK, NULL, &blocked);
  sigaction(number, NULL, &action);
  return sigismember(&blocked, number) && action.sa_handler != SIG_DFL &&
         action.sa_handler != SIG_IGN;
}

static void call_in_module(void *names) {
  const char **module_and_function = names;
  int gil = python.PyGILState_Ensure();
  thread.depth++;
  object *module = python.PyImport_ImportModule(module_and_function[0]);
  if (!module || !python.PyObject_CallMethod(module, module_and_function[1], NULL))
    python.PyErr_Clear();
  thread.depth--;
  python.PyGILState_Release(gil);
}

// Our own Python is never finalised, because the program's destructors may still call us. Its
// exit functions run first of all, before the program frees what kernels may use.
static void finish(void) {
  if (!usable || atomic_exchange(&exiting, true) || forked || !python.embedded) return;
  if (thread.depth || is_handling(SIGINT) || is_handling(SIGTERM)) {
    stopped = true;  // nothing may wait for the program's kernels
    return;
  }
  call_with_room(call_in_module, (const char *[]){"atexit", "_run_exitfuncs"});
}

// Runs after an exit handler that has called us, and may have launched kernels.
static void finish_again(int status, void *unused) {
  finishes_again = false;
  if (!forked && !thread.depth)
    call_with_room(call_in_module, (const char *[]){"softwave.runtime.platform", "finish"});
}

// glibc lets an exit handler exit again: the remaining handlers run, with the new status.
static void replace_success(int status, void *replacement) {
  if (!(status & 0xff) && !forked) exit((intptr_t)replacement);
}

EXPORT void softwave_fail_at_exit(int status) {
  static atomic_bool is_registered;
  if (!atomic_exchange(&is_registered, true)) on_exit(replace_success, (void *)(intptr_t)status);
}

// A program's handler of SIGABRT may call us or jump away, so Python must have been left by then.
EXPORT void softwave_abort_on_return(void) { must_abort = true; }

static void finish_main_thread(void *unused) {
  main_has_ended = true;
  finish();
}

static void note_fork(void) { forked = started; }

__attribute__((constructor)) static void watch_process(void) {
  pthread_atfork(NULL, NULL, note_fork);
  if (on_main_thread()) __cxa_thread_atexit_impl(finish_main_thread, NULL, &entries);
}

static void start(void) {
  started = true;
  usable = open_python();
  atexit(finish);  // for an exit from another thread, or a first call from an exit handler
}

static void drop_thread_state(void *state) {
  if (forked || thread.depth || !python.Py_IsInitialized()) return;
  python.PyEval_RestoreThread(state);
  python.PyGILState_Release(GIL_WAS_UNLOCKED);
  thread.has_state = false;
}

// Python would otherwise make and drop one for each call, and forget the thread's device.
static void keep_thread_state(void) {
  thread.has_state = true;
  if (python.PyGILState_GetThisThreadState()) return;
  python.PyGILState_Ensure();
  void *state = python.PyEval_SaveThread();
  if (!on_main_thread()) __cxa_thread_atexit_impl(drop_thread_state, state, &entries);
}

static bool can_call(const struct entry *entry) {
  static atomic_bool warned;
  // A call that cannot fail, such as a destructor's, needs no explaining.
  if (forked && !exiting && entry->failure && !atomic_exchange(&warned, true))
    dprintf(STDERR_FILENO,
            "softwave: %s was called in a child forked after the parent's first HIP call. As on a "
            "real GPU, fork before that call, or execute a new program.\n",
            entry->name);
  if (forked) return false;
  pthread_once(&opening, start);
  // Only a signal handler can interrupt a call into our own Python, which is not reentrant.
  return usable && (stopped || !(python.embedded && thread.depth));
}

// While the program's Python destroys its modules, only the thread that does so may enter it.
static bool can_enter_python(void) {
  if (stopped) return false;
  return python.Py_IsInitialized() || (on_main_thread() && python.PyGILState_GetThisThreadState());
}

static uint64_t answer_without_python(const struct entry *entry, va_list values) {
  static atomic_bool warned;
  if (entry->result_bytes_at_end >= 0) {
    void *result = entry->result_bytes_at_end ? va_arg(values, void *) : NULL;
    if (result) memset(result, 0, entry->result_bytes_at_end);
    return 0;
  }
  if (entry->failure && !stopped && !atomic_exchange(&warned, true))
    dprintf(STDERR_FILENO,
            "softwave: %s was called after the program's Python had ended, when only calls that "
            "free or wait still work. Make the call earlier.\n",
            entry->name);
  return entry->failure;
}

static object *call(struct entry *entry, va_list values) {
  if (!entries && !(entries = import_entries())) return NULL;
  if (!entry->callable)
    entry->callable = python.PyObject_CallMethod(entries, "bind", "sssiiK", entry->name,
                                                 entry->module, entry->function, entry->version,
                                                 entry->per_thread, entry->failure);
  if (!entry->callable) return NULL;
  object *arguments = python.Py_VaBuildValue(entry->format, values);
  if (!arguments) return NULL;
  object *result = python.PyObject_CallObject(entry->callable, arguments);
  python.Py_DecRef(arguments);
  return result;
}

static uint64_t call_with_gil(struct entry *entry, va_list values) {
  if (!thread.has_state) keep_thread_state();
  int gil = python.PyGILState_Ensure();
  uint64_t value = entry->failure;
  object *afterwards = NULL;
  if (!python.Py_IsInitialized()) {  // see abi/revival.py
    object *revive = python.PySys_GetObject("_softwave_revive");
    if (!revive || !(afterwards = python.PyObject_CallObject(revive, NULL))) {
      python.PyErr_Clear();
      python.PyGILState_Release(gil);
      return answer_without_python(entry, values);
    }
  }
  object *result = call(entry, values);
  if (result) {
    value = python.PyLong_AsUnsignedLongLongMask(result);
    python.Py_DecRef(result);
  } else if (python.PyErr_ExceptionMatches(*python.keyboard_interrupt)) {
    python.PyErr_Clear();
    python.PyErr_SetInterrupt();  // raised again in the Python program that called us
  } else {
    python.PyErr_WriteUnraisable(NULL);
  }
  if (afterwards) {
    if (!python.PyObject_CallObject(afterwards, NULL)) python.PyErr_Clear();
    python.Py_DecRef(afterwards);
  }
  python.PyGILState_Release(gil);
  return value;
}

struct request {
  struct entry *entry;
  va_list values;
  uint64_t result;
  bool is_replayed;
};

static void serve(void *argument) {
  struct request *request = argument;
  if (!can_call(request->entry)) return;
  if (!can_enter_python()) {
    request->result = answer_without_python(request->entry, request->values);
    return;
  }
  thread.depth++;
  request->result = call_with_gil(request->entry, request->values);
  thread.depth--;
  if (exiting && python.embedded && !atomic_exchange(&finishes_again, true))
    on_exit(finish_again, NULL);
}

static void serve_in_python(struct request *request) {
  if (softwave_clock_enter) softwave_clock_enter();
  // The program may round otherwise, flush denormals or trap, and translation must not.
  unsigned float_control = _mm_getcsr();
  _mm_setcsr(DEFAULT_FLOAT_CONTROL);
  call_with_room(serve, request);
  _mm_setcsr(float_control);
  if (softwave_clock_leave) softwave_clock_leave();
}

bool is_outermost_call(void) { return thread.depth == 1; }

// A nested call might change the table under another, and a process's end has rules of its own.
static bool can_replay(void) {
  return is_enrolled() && !thread.depth && !forked && !softwave_exiting() &&
         python.Py_IsInitialized();
}

static void replay(void *argument) {
  struct request *request = argument;
  // A replay may wait for a host function or a kernel's printf, and those need the GIL.
  bool may_hold_gil = !python.embedded && python.PyGILState_Check();
  int gil = may_hold_gil ? python.PyGILState_Ensure() : 0;
  void *state = may_hold_gil ? python.PyEval_SaveThread() : NULL;
  va_list values;
  va_copy(values, request->values);
  thread.depth++;
  request->is_replayed = replay_call(request->entry, values);
  thread.depth--;
  va_end(values);
  if (may_hold_gil) {
    python.PyEval_RestoreThread(state);
    python.PyGILState_Release(gil);
  }
}

// A DT_RPATH can bring a library from one installation while the bridge comes from another.
static _Noreturn void refuse_foreign_library(const struct entry *entry) {
  Dl_info library = {.dli_fname = "a library"};
  dladdr(entry, &library);
  dprintf(STDERR_FILENO,
          "softwave: the program has loaded %s, which belongs to another version of softwave. "
          "Link the program again, or run it with that version.\n",
          library.dli_fname);
  _exit(127);  // as the loader does
}

EXPORT uint64_t softwave_call(struct entry *entry, ...) {
  if (entry->layout != LAYOUT) refuse_foreign_library(entry);
  int saved_errno = errno;
  if (__lsan_disable) __lsan_disable();  // what Python and LLVM keep is no leak of the program's
  struct handover *handover = &softwave_caller()->handover, of_outer_call = *handover;
  *handover = (struct handover){0};
  struct request request = {.entry = entry, .result = entry->failure};
  va_start(request.values, entry);
  if (entry->replayer && can_replay()) call_with_room(replay, &request);
  if (!request.is_replayed) serve_in_python(&request);
  va_end(request.values);
  *handover = of_outer_call;
  if (__lsan_enable) __lsan_enable();
  if (must_abort && !thread.depth && atomic_exchange(&must_abort, false)) {
    fflush(stdout);  // not every stream, as a thread that waits for input holds its lock
    abort();
  }
  errno = saved_errno;
  return request.is_replayed ? 0 : request.result;
}
