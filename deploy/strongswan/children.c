// SPDX-License-Identifier: GPL-2.0-or-later
#include "children.h"

#include <collections/hashtable.h>
#include <daemon.h>
#include <threading/mutex.h>

#include "link.h"

typedef struct {
  uint32_t spi;
  host_t* local;
  char* tunnel;
  json_t* policies;  // an object whose names are those in `references`
  int resource;
  bool is_lost;
} child_t;

static mutex_t* mutex;
static hashtable_t* children;
static json_t* references;  // their count, by the policy as text

static void* key_of(uint32_t spi) {
  return (void*)(uintptr_t)spi;
}

static child_t* find(uint32_t spi) {
  return children->get(children, key_of(spi));
}

static void destroy_child(void* value, const void* key) {
  child_t* child = value;
  DESTROY_IF(child->local);
  free(child->tunnel);
  json_decref(child->policies);
  free(child);
}

void children_open(void) {
  mutex = mutex_create(MUTEX_TYPE_DEFAULT);
  children = hashtable_create(hashtable_hash_ptr, hashtable_equals_ptr, 64);
  references = json_object();
}

void children_close(void) {
  json_decref(references);
  children->destroy_function(children, destroy_child);
  mutex->destroy(mutex);
}

void child_note(uint32_t spi, host_t* local, json_t* tunnel) {
  mutex->lock(mutex);
  child_t* child = find(spi);
  if (child == NULL) {
    INIT(child, .spi = spi, .policies = json_object(), .resource = NO_RESOURCE);
    children->put(children, key_of(spi), child);
  }
  DESTROY_IF(child->local);
  child->local = local->clone(local);
  if (child->tunnel == NULL && tunnel != NULL) child->tunnel = strdup(json_string_value(tunnel));
  mutex->unlock(mutex);
}

json_t* child_tunnel(uint32_t spi) {
  mutex->lock(mutex);
  const child_t* child = find(spi);
  json_t* tunnel = child != NULL ? json_string(child->tunnel) : NULL;
  mutex->unlock(mutex);
  return tunnel;
}

bool child_is_inbound(uint32_t spi, host_t* destination) {
  mutex->lock(mutex);
  const child_t* child = find(spi);
  const bool is =
      child != NULL && (child->tunnel == NULL || destination->ip_equals(destination, child->local));
  mutex->unlock(mutex);
  return is;
}

void child_set_resource(uint32_t spi, int resource) {
  mutex->lock(mutex);
  child_t* child = find(spi);
  if (child != NULL) child->resource = resource;
  mutex->unlock(mutex);
}

int child_resource(uint32_t spi) {
  mutex->lock(mutex);
  const child_t* child = find(spi);
  const int resource = child != NULL ? child->resource : NO_RESOURCE;
  mutex->unlock(mutex);
  return resource;
}

// Returns the new count.
static json_int_t count_reference(const char* policy, int step) {
  const json_int_t count = json_integer_value(json_object_get(references, policy)) + step;
  if (count > 0) {
    json_object_set_new(references, policy, json_integer(count));
  } else {
    json_object_del(references, policy);
  }
  return count;
}

static status_t release(const char* policy) {
  if (count_reference(policy, -1) > 0) return SUCCESS;
  return link_request("delete_policy", json_loads(policy, 0, NULL), NULL);
}

void child_forget(uint32_t spi) {
  mutex->lock(mutex);
  child_t* child = children->remove(children, key_of(spi));
  if (child != NULL) {
    const char* policy = NULL;
    json_t* unused = NULL;
    json_object_foreach(child->policies, policy, unused) release(policy);
    destroy_child(child, NULL);
  }
  mutex->unlock(mutex);
}

// It is sent even if it is counted already, since warpseald may have restarted.
status_t child_add_policy(uint32_t spi, json_t* policy) {
  char* text = json_dumps(policy, JSON_SORT_KEYS);
  mutex->lock(mutex);
  child_t* child = find(spi);
  const status_t status = child != NULL && text != NULL
                              ? link_request("add_policy", json_incref(policy), NULL)
                              : FAILED;
  if (status == SUCCESS && json_object_get(child->policies, text) == NULL) {
    json_object_set_new(child->policies, text, json_true());
    count_reference(text, +1);
  }
  mutex->unlock(mutex);
  free(text);
  return status;
}

status_t child_delete_policy(uint32_t spi, json_t* policy) {
  char* text = json_dumps(policy, JSON_SORT_KEYS);
  mutex->lock(mutex);
  const child_t* child = find(spi);
  const bool had = child != NULL && text != NULL && json_object_del(child->policies, text) == 0;
  const status_t status = had ? release(text) : NOT_FOUND;
  mutex->unlock(mutex);
  free(text);
  return status;
}

static void for_each_child(void (*visit)(child_t*)) {
  mutex->lock(mutex);
  child_t* child = NULL;
  enumerator_t* each = children->create_enumerator(children);
  while (each->enumerate(each, NULL, &child)) visit(child);
  each->destroy(each);
  mutex->unlock(mutex);
}

static void mark_lost(child_t* child) {
  child->is_lost = child->tunnel != NULL;
}

static void rekey_if_lost(child_t* child) {
  if (child->is_lost)
    charon->kernel->expire(charon->kernel, IPPROTO_ESP, child->spi, child->local, FALSE);
  child->is_lost = FALSE;
}

void children_mark_lost(void) {
  for_each_child(mark_lost);
}

void children_rekey_lost(void) {
  for_each_child(rekey_if_lost);
}
