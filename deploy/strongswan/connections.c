// SPDX-License-Identifier: GPL-2.0-or-later
#include "connections.h"

#include <collections/hashtable.h>
#include <threading/mutex.h>

#include "attempts.h"
#include "convert.h"
#include "credentials.h"
#include "failures.h"
#include "link.h"

static mutex_t* mutex;        // for changing these two, and for all other threads
static hashtable_t* by_name;  // it has the references
static hashtable_t* by_peer;  // those without a problem

static connection_t* find(hashtable_t* const* table, const void* key) {
  mutex->lock(mutex);
  connection_t* found = connection_hold((*table)->get(*table, key));
  mutex->unlock(mutex);
  return found;
}

connection_t* connection_named(const char* tunnel) {
  return find(&by_name, tunnel);
}

connection_t* connection_of(ike_sa_t* ike_sa) {
  return ike_sa != NULL ? find(&by_peer, ike_sa->get_peer_cfg(ike_sa)) : NULL;
}

bool connections_have(peer_cfg_t* peer) {
  connection_t* connection = find(&by_peer, peer);
  connection_release(connection);
  return connection != NULL;
}

static void destroy_configs(void* list) {
  linked_list_t* peers = list;
  peers->destroy_offset(peers, offsetof(peer_cfg_t, destroy));
}

static enumerator_t* list_peers(backend_t* backend, identification_t* me, identification_t* other) {
  linked_list_t* peers = linked_list_create();
  peer_cfg_t* peer = NULL;
  mutex->lock(mutex);
  enumerator_t* each = by_peer->create_enumerator(by_peer);
  while (each->enumerate(each, &peer, NULL)) peers->insert_last(peers, peer->get_ref(peer));
  each->destroy(each);
  mutex->unlock(mutex);
  return enumerator_create_cleaner(peers->create_enumerator(peers), destroy_configs, peers);
}

static bool to_ike_config(void* unused, enumerator_t* peers, va_list arguments) {
  peer_cfg_t* peer = NULL;
  if (!peers->enumerate(peers, &peer)) return FALSE;
  ike_cfg_t** ike = NULL;
  VA_ARGS_VGET(arguments, ike);
  *ike = peer->get_ike_cfg(peer);
  return TRUE;
}

static enumerator_t* list_ike_configs(backend_t* backend, host_t* me, host_t* other) {
  return enumerator_create_filter(list_peers(backend, NULL, NULL), to_ike_config, NULL, NULL);
}

static peer_cfg_t* find_peer(backend_t* backend, char* name) {
  connection_t* connection = connection_named(name);
  const bool is_usable = connection != NULL && connection->problem[0] == '\0';
  peer_cfg_t* peer = is_usable ? connection->peer->get_ref(connection->peer) : NULL;
  connection_release(connection);
  return peer;
}

static backend_t backend = {.create_ike_cfg_enumerator = list_ike_configs,
                            .create_peer_cfg_enumerator = list_peers,
                            .get_peer_cfg_by_name = find_peer};

static hashtable_t* create_table_by_name(void) {
  return hashtable_create(hashtable_hash_str, hashtable_equals_str, 16);
}

static hashtable_t* create_table_by_peer(void) {
  return hashtable_create(hashtable_hash_ptr, hashtable_equals_ptr, 16);
}

static void release_entry(void* connection, const void* key) {
  connection_release(connection);
}

void connections_open(void) {
  mutex = mutex_create(MUTEX_TYPE_DEFAULT);
  by_name = create_table_by_name();
  by_peer = create_table_by_peer();
  charon->backends->add_backend(charon->backends, &backend);
}

void connections_close(void) {
  charon->backends->remove_backend(charon->backends, &backend);
  by_peer->destroy(by_peer);
  by_name->destroy_function(by_name, release_entry);
  mutex->destroy(mutex);
}

static void take(json_t* settings, hashtable_t* names, hashtable_t* peers) {
  connection_t* connection = connection_named(text_in(settings, "tunnel"));
  if (connection == NULL || !json_equal(connection->settings, settings)) {
    connection_release(connection);
    connection = connection_create(settings);
    DBG1(DBG_CFG, "loaded warpseald's tunnel '%s'", connection->peer->get_name(connection->peer));
  }
  attempts_reset(connection->tunnel);
  names->put(names, connection->tunnel, connection);
  if (connection->problem[0] == '\0') {
    peers->put(peers, connection->peer, connection);
  } else {
    failures_report(connection->tunnel, "bad_settings", connection->problem);
  }
}

static bool fetch(hashtable_t* names, hashtable_t* peers) {
  for (json_t* request = json_object(); request != NULL;) {
    json_t* page = NULL;
    if (link_request("list_connections", request, &page) != SUCCESS) return FALSE;
    json_t* listed = json_object_get(page, "connections");
    for (size_t i = 0; i < json_array_size(listed); ++i) {
      take(json_array_get(listed, i), names, peers);
    }
    const char* next = text_in(page, "next");
    request = next != NULL ? json_pack("{s:s}", "after", next) : NULL;
    json_decref(page);
  }
  return TRUE;
}

// Without waiting for an answer, since the peer may be gone too.
static void end_ike_sas_of(hashtable_t* former_peers) {
  ike_sa_manager_t* manager = charon->ike_sa_manager;
  linked_list_t* ids = linked_list_create();
  ike_sa_t* ike_sa = NULL;
  enumerator_t* each = manager->create_enumerator(manager, TRUE);
  while (each->enumerate(each, &ike_sa)) {
    peer_cfg_t* peer = ike_sa->get_peer_cfg(ike_sa);
    if (former_peers->get(former_peers, peer) == NULL || by_peer->get(by_peer, peer) != NULL) {
      continue;
    }
    ids->insert_last(ids, ike_sa->get_id(ike_sa)->clone(ike_sa->get_id(ike_sa)));
  }
  each->destroy(each);
  for (ike_sa_id_t* id = NULL; ids->remove_first(ids, (void**)&id) == SUCCESS; id->destroy(id)) {
    if ((ike_sa = manager->checkout(manager, id)) == NULL) continue;
    ike_sa->delete (ike_sa, TRUE);
    manager->checkin_and_destroy(manager, ike_sa);
  }
  ids->destroy(ids);
}

static void exchange(hashtable_t** one, hashtable_t** other) {
  hashtable_t* first = *one;
  *one = *other;
  *other = first;
}

void connections_update(void) {
  hashtable_t* names = create_table_by_name();
  hashtable_t* peers = create_table_by_peer();
  if (fetch(names, peers)) {
    credentials_list_authorities(peers);
    mutex->lock(mutex);
    exchange(&names, &by_name);
    exchange(&peers, &by_peer);
    mutex->unlock(mutex);
    if (peers->get_count(peers) != 0) end_ike_sas_of(peers);
  }
  peers->destroy(peers);
  names->destroy_function(names, release_entry);
}
