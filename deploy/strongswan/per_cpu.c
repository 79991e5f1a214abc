// SPDX-License-Identifier: GPL-2.0-or-later
#include "per_cpu.h"

#include <processing/jobs/callback_job.h>

#include "children.h"
#include "connections.h"
#include "convert.h"
#include "versions.h"

#if HAS_PER_CPU_SAS

// A prime, so that resources with one CPU's number go to different lanes.
enum { CPU_NUMBERS = 257 };

// A responder gives the same CPU number to all the SAs beyond its own CPUs, so each of those takes
// another round of resources. A child that is being rekeyed leaves its resource to its successor.
int per_cpu_resource(ike_sa_t* ike_sa, child_sa_t* child) {
  if (ike_sa == NULL || child == NULL || !child->use_per_cpu(child)) return NO_RESOURCE;
  const int first = (int)((child->get_cpu(child) + 1) % CPU_NUMBERS);  // 0 for no CPU
  bool is_taken[UINT16_MAX / CPU_NUMBERS + 1] = {FALSE};
  child_sa_t* other = NULL;
  enumerator_t* children = ike_sa->create_child_sa_enumerator(ike_sa);
  while (children->enumerate(children, &other)) {
    const int its = child_resource(other->get_spi(other, TRUE));
    if (its != NO_RESOURCE && its % CPU_NUMBERS == first &&
        other->get_state(other) == CHILD_INSTALLED &&
        other->get_reqid(other) == child->get_reqid(child)) {
      is_taken[its / CPU_NUMBERS] = TRUE;
    }
  }
  children->destroy(children);
  int round = 0;
  while (is_taken[round] && first + (round + 1) * CPU_NUMBERS <= UINT16_MAX) ++round;
  return first + round * CPU_NUMBERS;
}

static job_requeue_t ask_for_more(void* id) {
  ike_sa_manager_t* manager = charon->ike_sa_manager;
  ike_sa_t* ike_sa = manager->checkout(manager, id);
  if (ike_sa == NULL) return JOB_REQUEUE_NONE;
  connection_t* connection = connection_of(ike_sa);
  const json_int_t wanted = connection != NULL ? number_in(connection->settings, "per_cpu_sas") : 0;
  status_t status = SUCCESS;
  for (uint32_t cpu = 0; cpu < wanted && status != DESTROY_ME; ++cpu) {
    child_init_args_t args = {.cpu = cpu};
    status = ike_sa->initiate(ike_sa, connection->child->get_ref(connection->child), &args);
  }
  (status == DESTROY_ME ? manager->checkin_and_destroy : manager->checkin)(manager, ike_sa);
  connection_release(connection);
  return JOB_REQUEUE_NONE;
}

static void destroy_id(void* data) {
  ike_sa_id_t* id = data;
  id->destroy(id);
}

// The first child shows whether the peer has per-CPU SAs.
static bool on_child(listener_t* listener, ike_sa_t* ike_sa, child_sa_t* child, bool is_up) {
  if (!is_up || !child->use_per_cpu(child) || child->get_cpu(child) != CPU_ID_MAX) return TRUE;
  ike_sa_id_t* id = ike_sa->get_id(ike_sa);
  lib->processor->queue_job(
      lib->processor, &callback_job_create(ask_for_more, id->clone(id), destroy_id, NULL)->job);
  return TRUE;
}

static listener_t listener = {.child_updown = on_child};

#else

int per_cpu_resource(ike_sa_t* ike_sa, child_sa_t* child) {
  return NO_RESOURCE;
}

static listener_t listener;

#endif

void per_cpu_open(void) {
  charon->bus->add_listener(charon->bus, &listener);
}

void per_cpu_close(void) {
  charon->bus->remove_listener(charon->bus, &listener);
}
