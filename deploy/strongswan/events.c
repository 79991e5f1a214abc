// SPDX-License-Identifier: GPL-2.0-or-later
#include "events.h"

#include <daemon.h>
#include <processing/jobs/callback_job.h>

#include "acquire.h"
#include "children.h"
#include "connections.h"
#include "convert.h"
#include "link.h"

enum { RETRY_MILLISECONDS = 200 };

static void pass_on(json_t* event, const char* kind) {
  json_t* sa = json_object_get(event, "sa");
  const bool inbound = streq(json_string_value(json_object_get(sa, "direction")), "inbound");
  const uint32_t spi = htonl(number_in(sa, "spi"));
  host_t* destination = host_in(sa, inbound ? "local" : "remote", 0);
  host_t* peer = host_in(event, "address", number_in(event, "port"));
  if (destination != NULL && streq(kind, "expire")) {
    charon->kernel->expire(charon->kernel, IPPROTO_ESP, spi, destination,
                           json_is_true(json_object_get(event, "hard")));
  } else if (destination != NULL && peer != NULL && streq(kind, "mapping")) {
    charon->kernel->mapping(charon->kernel, IPPROTO_ESP, spi, destination, peer);
  }
  DESTROY_IF(destination);
  DESTROY_IF(peer);
}

static job_requeue_t serve(void* unused) {
  if (!link_connect()) return JOB_RESCHEDULE_MS(RETRY_MILLISECONDS);
  connections_update();
  children_rekey_lost();
  for (json_t* event = NULL; (event = link_next_event()) != NULL; json_decref(event)) {
    const char* kind = json_string_value(json_object_get(event, "event"));
    if (streq(kind, "acquire")) {
      acquire_queue(event);
    } else if (streq(kind, "connections")) {
      connections_update();
    } else {
      pass_on(event, kind);
    }
  }
  children_mark_lost();
  return JOB_RESCHEDULE_MS(RETRY_MILLISECONDS);
}

// So charon cancels the thread.
static bool cannot_be_asked_to_stop(void* unused) {
  return FALSE;
}

void events_start(void) {
  callback_job_t* job =
      callback_job_create_with_prio(serve, NULL, NULL, cannot_be_asked_to_stop, JOB_PRIO_CRITICAL);
  lib->processor->queue_job(lib->processor, &job->job);
}
