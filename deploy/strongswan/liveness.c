// SPDX-License-Identifier: GPL-2.0-or-later
#include "liveness.h"

#include <processing/jobs/callback_job.h>

#include "connections.h"
#include "convert.h"

enum {
  USUAL_MILLISECONDS = 900,
  AUTH_MILLISECONDS = 5000,  // the peer may be fetching a CRL
  RECENT_SECONDS = 2,
};

typedef struct {
  connection_t* connection;
  unsigned times_established;
  ike_sa_id_t* ike_sa;
  uint32_t message_id;
  unsigned milliseconds;
} request_t;

static void destroy_request(void* data) {
  request_t* request = data;
  connection_release(request->connection);
  request->ike_sa->destroy(request->ike_sa);
  free(request);
}

// Then the peer lives, and overload has probably taken the IKE packets.
static bool receives_esp(ike_sa_t* ike_sa) {
  time_t newest = 0;
  child_sa_t* child = NULL;
  enumerator_t* children = ike_sa->create_child_sa_enumerator(ike_sa);
  while (children->enumerate(children, &child)) {
    time_t used = 0;
    child->get_usestats(child, TRUE, &used, NULL, NULL);
    newest = max(newest, used);
  }
  children->destroy(children);
  return newest != 0 && time_monotonic(NULL) - newest <= RECENT_SECONDS;
}

static status_t repeat(const request_t* request, ike_sa_t* ike_sa) {
  if (ike_sa->get_message_id(ike_sa, TRUE) != request->message_id) return ALREADY_DONE;
  ike_sa_id_t* id = ike_sa->get_id(ike_sa);
  if (id->get_responder_spi(id) == 0 &&
      request->connection->times_established != request->times_established) {
    DBG1(DBG_IKE, "the peer has connected meanwhile, so this IKE_SA is not needed");
    return DESTROY_ME;
  }
  if (number_in(request->connection->settings, "dpd_seconds") == 0 || receives_esp(ike_sa)) {
    return SUCCESS;
  }
  return ike_sa->retransmit(ike_sa, request->message_id);
}

static job_requeue_t watch(void* data) {
  const request_t* request = data;
  ike_sa_manager_t* manager = charon->ike_sa_manager;
  ike_sa_t* ike_sa = manager->checkout(manager, request->ike_sa);
  if (ike_sa == NULL) return JOB_REQUEUE_NONE;
  const status_t status = repeat(request, ike_sa);
  (status == DESTROY_ME ? manager->checkin_and_destroy : manager->checkin)(manager, ike_sa);
  return status == SUCCESS ? JOB_RESCHEDULE_MS(request->milliseconds) : JOB_REQUEUE_NONE;
}

static bool on_message(listener_t* listener, ike_sa_t* ike_sa, message_t* message, bool incoming,
                       bool plain) {
  const bool is_own_request = !incoming && plain && message->get_request(message);
  connection_t* connection = is_own_request ? connection_of(ike_sa) : NULL;
  if (connection == NULL) return TRUE;
  ike_sa_id_t* id = ike_sa->get_id(ike_sa);
  request_t* request = NULL;
  INIT(request, .connection = connection, .times_established = connection->times_established,
       .ike_sa = id->clone(id), .message_id = message->get_message_id(message),
       .milliseconds = message->get_exchange_type(message) == IKE_AUTH ? AUTH_MILLISECONDS
                                                                       : USUAL_MILLISECONDS);
  callback_job_t* job =
      callback_job_create_with_prio(watch, request, destroy_request, NULL, JOB_PRIO_HIGH);
  lib->scheduler->schedule_job_ms(lib->scheduler, &job->job, request->milliseconds);
  return TRUE;
}

static bool on_ike_sa(listener_t* listener, ike_sa_t* ike_sa, bool is_up) {
  connection_t* connection = is_up ? connection_of(ike_sa) : NULL;
  if (connection != NULL) ++connection->times_established;
  connection_release(connection);
  return TRUE;
}

static listener_t listener = {.message = on_message, .ike_updown = on_ike_sa};

void liveness_open(void) {
  charon->bus->add_listener(charon->bus, &listener);
}

void liveness_close(void) {
  charon->bus->remove_listener(charon->bus, &listener);
}
