// SPDX-License-Identifier: GPL-2.0-or-later
#include "credentials.h"

#include "connections.h"
#include "convert.h"

static mem_cred_t* all_authorities;

// charon tries every key that fits either identity, ours first, and stops at the one that works.
// So ours has worked if it was the last to be asked for.
static __thread struct {
  uint32_t ike_sa;
  const connection_t* connection;
} last_key;

static connection_t* current(void) {
  return connection_of(charon->bus->get_sa(charon->bus));
}

static void release(void* connection) {
  connection_release(connection);
}

static enumerator_t* holding(connection_t* connection, enumerator_t* found) {
  return enumerator_create_cleaner(found != NULL ? found : enumerator_create_empty(), release,
                                   connection);
}

static enumerator_t* list_private_keys(credential_set_t* unused, key_type_t type,
                                       identification_t* id) {
  connection_t* connection = current();
  if (connection == NULL) return NULL;
  credential_set_t* set = &connection->credentials->set;
  return holding(connection, set->create_private_enumerator(set, type, id));
}

static enumerator_t* list_certificates(credential_set_t* unused, certificate_type_t type,
                                       key_type_t key, identification_t* id, bool trusted) {
  ike_sa_t* ike_sa = charon->bus->get_sa(charon->bus);
  connection_t* connection = connection_of(ike_sa);
  if (connection == NULL && (ike_sa == NULL || ike_sa->get_peer_cfg(ike_sa) != NULL)) return NULL;
  credential_set_t* set = &(connection != NULL ? connection->credentials : all_authorities)->set;
  return holding(connection, set->create_cert_enumerator(set, type, key, id, trusted));
}

static bool note_key(void* connection, enumerator_t* keys, va_list arguments) {
  shared_key_t** key = NULL;
  id_match_t* me = NULL;
  id_match_t* other = NULL;
  VA_ARGS_VGET(arguments, key, me, other);  // from a copy, since the next set reads them too
  const bool is_there = keys->enumerate(keys, key, me, other);
  ike_sa_t* ike_sa = charon->bus->get_sa(charon->bus);
  last_key.ike_sa = ike_sa->get_unique_id(ike_sa);
  last_key.connection = is_there ? connection : NULL;
  return is_there;
}

static enumerator_t* list_shared_keys(credential_set_t* unused, shared_key_type_t type,
                                      identification_t* me, identification_t* other) {
  connection_t* connection = current();
  if (connection == NULL) return NULL;
  credential_set_t* set = &connection->credentials->set;
  return enumerator_create_filter(set->create_shared_enumerator(set, type, me, other), note_key,
                                  connection, release);
}

static bool authorize(listener_t* listener, ike_sa_t* ike_sa, bool is_final, bool* success) {
  connection_t* connection = is_final ? NULL : connection_of(ike_sa);
  if (connection != NULL && text_in(connection->settings, "psk") != NULL &&
      (last_key.ike_sa != ike_sa->get_unique_id(ike_sa) || last_key.connection != connection)) {
    DBG1(DBG_CFG, "the peer has not used this tunnel's own pre-shared key");
    *success = FALSE;
  }
  connection_release(connection);
  return TRUE;
}

static listener_t listener = {.authorize = authorize};

static enumerator_t* list_no_crl_sources(credential_set_t* unused, certificate_type_t type,
                                         identification_t* id) {
  return NULL;
}

static void cache_nothing(credential_set_t* unused, certificate_t* certificate) {}

static credential_set_t by_ike_sa = {.create_private_enumerator = list_private_keys,
                                     .create_cert_enumerator = list_certificates,
                                     .create_shared_enumerator = list_shared_keys,
                                     .create_cdp_enumerator = list_no_crl_sources,
                                     .cache_cert = cache_nothing};

void credentials_open(void) {
  all_authorities = mem_cred_create();
  lib->credmgr->add_set(lib->credmgr, &by_ike_sa);
  charon->bus->add_listener(charon->bus, &listener);
}

void credentials_close(void) {
  charon->bus->remove_listener(charon->bus, &listener);
  lib->credmgr->remove_set(lib->credmgr, &by_ike_sa);
  all_authorities->destroy(all_authorities);
}

void credentials_list_authorities(hashtable_t* connections) {
  mem_cred_t* listed = mem_cred_create();
  connection_t* connection = NULL;
  enumerator_t* each = connections->create_enumerator(connections);
  while (each->enumerate(each, NULL, &connection)) {
    credential_set_t* set = &connection->credentials->set;
    certificate_t* authority = NULL;
    enumerator_t* trusted = set->create_cert_enumerator(set, CERT_X509, KEY_ANY, NULL, TRUE);
    while (trusted->enumerate(trusted, &authority)) {
      listed->add_cert(listed, TRUE, authority->get_ref(authority));
    }
    trusted->destroy(trusted);
  }
  each->destroy(each);
  all_authorities->replace_certs(all_authorities, listed, FALSE);
  listed->destroy(listed);
}
