// What the files that queue commands and run them share.
#pragma once

#include "softwave.h"

// Only its block is set. NULL if there is no memory.
struct command *new_launch_command(size_t block_bytes, int device);
void free_launch_command(struct command *);
void await_successor(const struct command *);

bool sw_launch(struct queue *, const struct launch *, const void *block, size_t bytes);
bool sw_transfer(struct queue *, uint8_t *to, uint64_t to_pitch, const uint8_t *source,
                 uint64_t source_pitch, uint64_t width, uint64_t rows, uint32_t pattern);
uint64_t sw_backlog(const struct queue *);
int sw_is_full(struct queue *);
struct marker *sw_new_marker(void);
void retain_marker(struct marker *);
void sw_drop_marker(struct marker *);
bool sw_mark(struct queue *, struct marker *);
bool sw_await(const struct marker *, uint64_t timeout_nanoseconds);
