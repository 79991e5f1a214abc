// SPDX-License-Identifier: GPL-2.0-or-later
#include "failures.h"

#include <processing/jobs/callback_job.h>
#include <threading/mutex.h>

#include "connections.h"
#include "convert.h"
#include "link.h"

// Anyone can cause failures, and charon stands still while a listener waits. So a job sends them,
// and only the last for each tunnel or address. Past the limit they are lost; they come again.
enum { MAX_UNSENT = 65536 };

static mutex_t* mutex;
static json_t* unsent;
static bool is_sending;

// What was wrong with the certificate, for the alert that ends the same authentication.
static __thread struct {
  uint32_t ike_sa;
  const char* reason;
  char detail[256];
} rejection;

// The IDs of recent IKE SAs whose next failure to authenticate has another cause.
static atomic_uint explained[256];

static job_requeue_t send_all(void* unused) {
  mutex->lock(mutex);
  json_t* reports = unsent;
  unsent = json_object();
  is_sending = json_object_size(reports) != 0;
  const bool goes_on = is_sending;
  mutex->unlock(mutex);
  const char* key = NULL;
  json_t* report = NULL;
  json_object_foreach(reports, key, report)
      link_request("report_failure", json_incref(report), NULL);
  json_decref(reports);
  return goes_on ? JOB_REQUEUE_FAIR : JOB_REQUEUE_NONE;
}

// Consumes `report`, which says whom it is about.
static void queue(json_t* report, const char* reason, const char* detail) {
  char* key = json_dumps(report, JSON_COMPACT);
  json_object_set_new(report, "reason", json_string(reason));
  json_object_set_new(report, "detail", json_string(detail));
  mutex->lock(mutex);
  if (key != NULL && json_object_size(unsent) < MAX_UNSENT) json_object_set(unsent, key, report);
  const bool needs_job = !is_sending;
  is_sending = TRUE;
  mutex->unlock(mutex);
  if (needs_job) {
    lib->processor->queue_job(lib->processor,
                              &callback_job_create(send_all, NULL, NULL, NULL)->job);
  }
  json_decref(report);
  free(key);
}

void failures_report(const char* tunnel, const char* reason, const char* detail) {
  queue(json_pack("{s:[s]}", "names", tunnel), reason, detail);
}

static json_t* names_in(peer_cfg_t* peer) {
  json_t* names = json_array();
  if (peer == NULL) return names;
  json_array_append_new(names, json_string(peer->get_name(peer)));
  child_cfg_t* child = NULL;
  enumerator_t* children = peer->create_child_cfg_enumerator(peer);
  while (children->enumerate(children, &child)) {
    json_array_append_new(names, json_string(child->get_name(child)));
  }
  children->destroy(children);
  return names;
}

void failures_report_on(ike_sa_t* ike_sa, const char* reason, const char* detail) {
  connection_t* connection = connection_of(ike_sa);
  if (connection != NULL) {
    failures_report(connection->tunnel, reason, detail);
  } else {
    queue(json_pack("{s:o, s:o, s:o}", "names", names_in(ike_sa->get_peer_cfg(ike_sa)), "local",
                    address_as_json(ike_sa->get_my_host(ike_sa)), "remote",
                    address_as_json(ike_sa->get_other_host(ike_sa))),
          reason, detail);
  }
  connection_release(connection);
}

void failures_note_explained(ike_sa_t* ike_sa) {
  if (ike_sa == NULL) return;
  const uint32_t id = ike_sa->get_unique_id(ike_sa);
  explained[id % countof(explained)] = id;
}

// After the certificate that the peer has sent, charon tries earlier ones from its cache.
static void note_rejection(ike_sa_t* ike_sa, const char* reason, certificate_t* certificate) {
  if (rejection.ike_sa == ike_sa->get_unique_id(ike_sa)) return;
  rejection.ike_sa = ike_sa->get_unique_id(ike_sa);
  rejection.reason = reason;
  (void)snprintf(rejection.detail, sizeof rejection.detail, "%Y",
                 certificate->get_subject(certificate));
}

static void report_peer_refused(ike_sa_t* ike_sa) {
  if (rejection.ike_sa == ike_sa->get_unique_id(ike_sa)) {
    return failures_report_on(ike_sa, rejection.reason, rejection.detail);
  }
  char detail[256];
  (void)snprintf(detail, sizeof detail, "this end refused the peer '%Y'",
                 ike_sa->get_other_id(ike_sa));
  failures_report_on(ike_sa, "auth_failed", detail);
}

// The peer does not say why.
static void report_self_refused(ike_sa_t* ike_sa) {
  peer_cfg_t* peer = ike_sa->get_peer_cfg(ike_sa);
  certificate_t* own = NULL;
  if (peer != NULL) {
    auth_cfg_t* auth = NULL;
    enumerator_t* rounds = peer->create_auth_cfg_enumerator(peer, TRUE);
    if (rounds->enumerate(rounds, &auth)) own = auth->get(auth, AUTH_RULE_SUBJECT_CERT);
    rounds->destroy(rounds);
  }
  if (own != NULL && !own->get_validity(own, NULL, NULL, NULL)) {
    return failures_report_on(ike_sa, "certificate_expired", "this end's own");
  }
  failures_report_on(ike_sa, "auth_failed", "the peer refused this end");
}

static bool on_alert(listener_t* listener, ike_sa_t* ike_sa, alert_t alert, va_list arguments) {
  if (ike_sa == NULL) return TRUE;
  const uint32_t id = ike_sa->get_unique_id(ike_sa);
  const bool is_explained = explained[id % countof(explained)] == id;
  switch (alert) {
    case ALERT_CERT_EXPIRED:
      note_rejection(ike_sa, "certificate_expired", va_arg(arguments, certificate_t*));
      break;
    case ALERT_CERT_REVOKED:
    case ALERT_CERT_NO_ISSUER:
    case ALERT_CERT_UNTRUSTED_ROOT:
    case ALERT_CERT_EXCEEDED_PATH_LEN:
    case ALERT_CERT_POLICY_VIOLATION:
      note_rejection(ike_sa, "certificate_untrusted", va_arg(arguments, certificate_t*));
      break;
    case ALERT_PEER_AUTH_FAILED:
      if (!is_explained) report_peer_refused(ike_sa);
      break;
    case ALERT_LOCAL_AUTH_FAILED:
      if (!is_explained) report_self_refused(ike_sa);
      break;
    case ALERT_PROPOSAL_MISMATCH_IKE:
    case ALERT_PROPOSAL_MISMATCH_CHILD:
      failures_report_on(ike_sa, "no_proposal",
                         alert == ALERT_PROPOSAL_MISMATCH_IKE ? "for IKE" : "for ESP");
      break;
    case ALERT_TS_MISMATCH:
      failures_report_on(ike_sa, "selectors_differ", "");
      break;
    case ALERT_PEER_ADDR_FAILED:
      failures_report_on(ike_sa, "peer_unreachable", "its name cannot be resolved");
      break;
    case ALERT_RETRANSMIT_SEND:  // charon may go on for minutes before it gives up
      va_arg(arguments, packet_t*);
      if (va_arg(arguments, u_int) >= 2) failures_report_on(ike_sa, "peer_unreachable", "");
      break;
    case ALERT_RETRANSMIT_SEND_TIMEOUT:
      failures_report_on(ike_sa, "peer_unreachable", "");
      break;
    default:
      break;
  }
  return TRUE;
}

// strongSwan raises no alert for these answers in some releases.
static bool on_message(listener_t* listener, ike_sa_t* ike_sa, message_t* message, bool incoming,
                       bool plain) {
  if (ike_sa == NULL || !incoming || !plain) return TRUE;
  if (message->get_notify(message, TS_UNACCEPTABLE) != NULL) {
    failures_report_on(ike_sa, "selectors_differ", "");
    failures_note_explained(ike_sa);
  } else if (message->get_exchange_type(message) == IKE_AUTH &&
             message->get_notify(message, NO_PROPOSAL_CHOSEN) != NULL) {
    failures_report_on(ike_sa, "no_proposal", "for ESP");
    failures_note_explained(ike_sa);
  }
  return TRUE;
}

static listener_t listener = {.alert = on_alert, .message = on_message};

void failures_open(void) {
  mutex = mutex_create(MUTEX_TYPE_DEFAULT);
  unsent = json_object();
  charon->bus->add_listener(charon->bus, &listener);
}

void failures_close(void) {
  charon->bus->remove_listener(charon->bus, &listener);
  json_decref(unsent);
  mutex->destroy(mutex);
}
