// SPDX-License-Identifier: GPL-2.0-or-later
#include "attempts.h"

#include <threading/mutex.h>

#include "convert.h"

enum { MAX_WAIT_SECONDS = 32 };

static mutex_t* mutex;
static json_t* busy;   // by tunnel
static json_t* waits;  // by tunnel, then by child

void attempts_open(void) {
  mutex = mutex_create(MUTEX_TYPE_DEFAULT);
  busy = json_object();
  waits = json_object();
}

void attempts_close(void) {
  json_decref(busy);
  json_decref(waits);
  mutex->destroy(mutex);
}

bool attempts_begin_job(const char* tunnel) {
  mutex->lock(mutex);
  const bool is_free = json_object_get(busy, tunnel) == NULL;
  json_object_set_new(busy, tunnel, json_true());
  mutex->unlock(mutex);
  return is_free;
}

static void forget(json_t* table, const char* tunnel) {
  mutex->lock(mutex);
  json_object_del(table, tunnel);
  mutex->unlock(mutex);
}

void attempts_end_job(const char* tunnel) {
  forget(busy, tunnel);
}

void attempts_reset(const char* tunnel) {
  forget(waits, tunnel);
}

bool attempts_is_due(const char* tunnel, const char* child) {
  mutex->lock(mutex);
  const json_int_t until =
      number_in(json_object_get(json_object_get(waits, tunnel), child), "until");
  mutex->unlock(mutex);
  return time_monotonic(NULL) >= until;
}

bool attempts_take_turn(const char* tunnel, const char* child) {
  const json_int_t now = time_monotonic(NULL);
  mutex->lock(mutex);
  if (json_object_get(waits, tunnel) == NULL) json_object_set_new(waits, tunnel, json_object());
  json_t* children = json_object_get(waits, tunnel);
  json_t* last = json_object_get(children, child);
  const bool is_due = now >= number_in(last, "until");
  if (is_due) {
    const json_int_t doubled = max(2 * number_in(last, "seconds"), 1);
    const json_int_t seconds = min(doubled, MAX_WAIT_SECONDS);
    json_object_set_new_nocheck(
        children, child, json_pack("{s:I, s:I}", "seconds", seconds, "until", now + seconds));
  }
  mutex->unlock(mutex);
  return is_due;
}
