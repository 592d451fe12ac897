// Each thread's table of replays, and the records of events that C has made. See replays.h.
#define _GNU_SOURCE
#include "replays.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKET_BITS = 10, BUCKETS = 1 << BUCKET_BITS, MOST_TABLE_BYTES = 8 << 20 };
enum { MOST_LAUNCHES_WITH_ONE_KEY = 32 };  // they may differ by stream or by pattern of arguments
enum { MOST_ARGUMENT_WORDS = 16 };

struct node {
  struct node *next;  // to the older ones
  size_t bytes;
  struct key key;
  struct replay replay;  // and then its arrays
};

static pthread_key_t table_owner;
static _Thread_local struct {
  struct caller caller;
  struct node **buckets;
  size_t bytes;
} table;

EXPORT struct caller *softwave_caller(void) { return &table.caller; }

static void remove_node(struct node **link) {
  struct node *node = *link;
  *link = node->next;
  table.bytes -= node->bytes;
  free(node);
}

static void clear_table(void) {
  for (size_t index = 0; table.bytes; index++)
    while (table.buckets[index]) remove_node(&table.buckets[index]);
}

static void free_table(void *buckets) {
  clear_table();
  free(buckets);
  table.buckets = NULL;
  table.caller.enrolment.lease = NULL;
}

// Forgets the thread's replays, and lets it have new ones under this guard.
EXPORT void softwave_enrol(const struct guard *guard, const atomic_int *const *fault_flags,
                           size_t count) {
  if (!is_outermost_call() || count > MOST_FAULT_FLAGS) return;
  if (!table.buckets && !(table.buckets = calloc(BUCKETS, sizeof *table.buckets))) return;
  pthread_setspecific(table_owner, table.buckets);
  clear_table();
  for (size_t index = 0; index < MOST_FAULT_FLAGS; index++)
    table.caller.fault_flags[index] = index < count ? fault_flags[index] : NULL;
  table.caller.enrolment = *guard;
}

static bool holds(struct guard guard) { return guard.lease->ticket == guard.ticket; }

bool is_enrolled(void) { return table.caller.enrolment.lease && holds(table.caller.enrolment); }

EXPORT bool softwave_sees_fault(const struct caller *caller) {
  for (int index = 0; index < MOST_FAULT_FLAGS && caller->fault_flags[index]; index++)
    if (*caller->fault_flags[index]) return true;
  return false;
}

static struct node **bucket_of(const struct key *key) {
  uint64_t hash = key->kind + key->device;
  for (int index = 0; index < MOST_KEY_WORDS; index++)
    hash = (hash ^ hash >> 32 ^ key->words[index]) * 0x9e3779b97f4a7c15u;
  return &table.buckets[hash >> (64 - BUCKET_BITS)];
}

static struct node *node_of(struct replay *replay) {
  return (struct node *)((char *)replay - offsetof(struct node, replay));
}

static bool has_key(const struct node *node, const struct key *key) {
  return !memcmp(&node->key, key, sizeof *key);
}

static bool enter_guards(struct replay *replay) {
  struct guard *guards = ITEMS(struct guard, replay, guards);
  uint32_t entered = 0;
  while (entered < replay->guards.count && enter_guard(guards[entered])) entered++;
  if (entered == replay->guards.count) return true;
  while (entered) leave_guard(guards[--entered]);
  return false;
}

EXPORT struct replay *softwave_enter(const struct key *key, struct replay *previous) {
  struct node *node = previous ? node_of(previous)->next : *bucket_of(key);
  while (node && !(has_key(node, key) && enter_guards(&node->replay))) node = node->next;
  return node ? &node->replay : NULL;
}

EXPORT void softwave_leave(struct replay *replay) {
  for (uint32_t index = 0; index < replay->guards.count; index++)
    leave_guard(ITEMS(struct guard, replay, guards)[index]);
}

static bool is_stale(const struct replay *replay) {
  for (uint32_t index = 0; index < replay->guards.count; index++)
    if (!holds(ITEMS(struct guard, replay, guards)[index])) return true;
  return false;
}

// Drops the bucket's stale replays, and all but the newest `kept` of those with the key.
static void sweep(struct node **link, const struct key *key, int kept) {
  while (*link) {
    if (is_stale(&(*link)->replay) || (has_key(*link, key) && kept-- <= 0))
      remove_node(link);
    else
      link = &(*link)->next;
  }
}

EXPORT void softwave_remember(const struct key *key, const struct replay *replay, size_t bytes) {
  if (!is_outermost_call() || !is_enrolled()) return;
  struct node **bucket = bucket_of(key);
  bool is_launch = key->kind == STUB_LAUNCH || key->kind == HANDLE_LAUNCH;
  sweep(bucket, key, is_launch ? MOST_LAUNCHES_WITH_ONE_KEY - 1 : 0);
  size_t node_bytes = offsetof(struct node, replay) + bytes;
  if (table.bytes + node_bytes > MOST_TABLE_BYTES) clear_table();
  struct node *node = malloc(node_bytes);
  if (!node) return;
  node->next = *bucket, node->bytes = node_bytes, node->key = *key;
  memcpy(&node->replay, replay, bytes);
  *bucket = node;
  table.bytes += node_bytes;
}

bool replay_call(const struct entry *entry, va_list values) {
  uint64_t words[MOST_ARGUMENT_WORDS] = {0};
  size_t count = 0;
  for (const char *code = entry->format; *code && count < MOST_ARGUMENT_WORDS; code++)
    if (*code == 'K')
      words[count++] = va_arg(values, uint64_t);
    else if (*code == 'I' || *code == 'i')
      words[count++] = va_arg(values, unsigned);
  struct caller *caller = &table.caller;
  return !softwave_sees_fault(caller) && entry->replayer(caller, entry, words, count);
}

// Guards the `latest` of every event. Nothing that may block is done under it.
static pthread_mutex_t records_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

static struct event_record exchange_record(struct event *event, struct event_record record) {
  pthread_mutex_lock(&records_lock);
  struct event_record earlier = event->latest;
  event->latest = record;
  pthread_mutex_unlock(&records_lock);
  return earlier;
}

EXPORT void softwave_set_record(struct event *event, struct event_record record) {
  void *earlier = exchange_record(event, record).marker;
  if (earlier) event->operations->release(earlier);
}

// Hands the latest record to Python, with the reference to its marker.
EXPORT void softwave_take_record(struct event *event, struct event_record *taken) {
  *taken = exchange_record(event, (struct event_record){0});
}

EXPORT void *softwave_recorded_marker(struct event *event) {
  pthread_mutex_lock(&records_lock);
  void *marker = event->latest.marker;
  if (marker) event->operations->retain(marker);
  pthread_mutex_unlock(&records_lock);
  return marker;
}

static void unlock_in_child(void) {
  records_lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void watch_threads_and_forks(void) {
  pthread_key_create(&table_owner, free_table);
  pthread_atfork(NULL, NULL, unlock_in_child);
}
