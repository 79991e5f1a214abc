// SPDX-License-Identifier: GPL-2.0-or-later
#include "acquire.h"

#include <daemon.h>
#include <processing/jobs/callback_job.h>

#include "attempts.h"
#include "convert.h"

enum { MAX_QUEUED_JOBS = 256 };  // acquires come again

typedef struct {
  char* tunnel;
  char* logged_name;
  host_t* remote;  // NULL: any
  // Of the packet. Without one, every child of the tunnel is wanted.
  traffic_selector_t* source;
  traffic_selector_t* destination;
} wish_t;

typedef struct {
  peer_cfg_t* peer;
  child_cfg_t* child;
} match_t;

static traffic_selector_t* end_of(json_t* packet, const char* address, const char* port) {
  host_t* host = host_in(packet, address, 0);
  if (host == NULL) return NULL;
  const uint16_t number = number_in(packet, port);
  return traffic_selector_create_from_subnet(host, 8 * host->get_address(host).len,
                                             number_in(packet, "protocol"), number,
                                             number != 0 ? number : UINT16_MAX);
}

static void destroy_wish(void* data) {
  wish_t* wish = data;
  DESTROY_IF(wish->remote);
  DESTROY_IF(wish->source);
  DESTROY_IF(wish->destination);
  free(wish->tunnel);
  free(wish->logged_name);
  free(wish);
}

static bool covers(child_cfg_t* child, bool local, traffic_selector_t* end) {
  if (end == NULL) return TRUE;
  linked_list_t* selectors = child->get_traffic_selectors(child, local, NULL, NULL, FALSE);
  bool found = FALSE;
  traffic_selector_t* selector = NULL;
  while (selectors->remove_first(selectors, (void**)&selector) == SUCCESS) {
    traffic_selector_t* common =
        selector->is_dynamic(selector) ? NULL : end->get_subset(end, selector);
    found |= common != NULL;
    DESTROY_IF(common);
    selector->destroy(selector);
  }
  selectors->destroy(selectors);
  return found;
}

static bool can_be_called(peer_cfg_t* peer, host_t* at) {
  ike_cfg_t* ike = peer->get_ike_cfg(peer);
  host_t* address = ike->resolve_other(ike, at != NULL ? at->get_family(at) : AF_UNSPEC);
  const bool can = address != NULL && !address->is_anyaddr(address) &&
                   (at == NULL || at->ip_equals(at, address));
  DESTROY_IF(address);
  return can;
}

// By name, as an SA finds its tunnel; or else by the peer's address.
static void find_children(const wish_t* wish, bool by_name, linked_list_t* matches) {
  peer_cfg_t* peer = NULL;
  enumerator_t* peers = charon->backends->create_peer_cfg_enumerator(charon->backends, NULL, NULL,
                                                                     NULL, NULL, IKE_ANY);
  while (peers->enumerate(peers, &peer)) {
    child_cfg_t* child = NULL;
    enumerator_t* children = peer->create_child_cfg_enumerator(peer);
    while (children->enumerate(children, &child)) {
      const bool is_named =
          streq(child->get_name(child), wish->tunnel) || streq(peer->get_name(peer), wish->tunnel);
      const ipsec_mode_t mode = child->get_mode(child);
      if (is_named != by_name || mode == MODE_PASS || mode == MODE_DROP ||
          !covers(child, TRUE, wish->source) || !covers(child, FALSE, wish->destination)) {
        continue;
      }
      match_t* match = NULL;
      INIT(match, .peer = peer->get_ref(peer), .child = child->get_ref(child));
      matches->insert_last(matches, match);
    }
    children->destroy(children);
  }
  peers->destroy(peers);
}

static bool is_negotiating(ike_sa_t* ike_sa) {
  const task_queue_t queues[] = {TASK_QUEUE_ACTIVE, TASK_QUEUE_QUEUED};
  bool is = ike_sa->get_state(ike_sa) == IKE_CONNECTING;
  for (size_t i = 0; i < countof(queues); ++i) {
    task_t* task = NULL;
    enumerator_t* tasks = ike_sa->create_task_enumerator(ike_sa, queues[i]);
    while (tasks->enumerate(tasks, &task)) {
      is |= task->get_type(task) == TASK_CHILD_CREATE || task->get_type(task) == TASK_CHILD_REKEY;
    }
    tasks->destroy(tasks);
  }
  return is;
}

static bool has_child(ike_sa_t* ike_sa, child_cfg_t* config) {
  bool has = FALSE;
  child_sa_t* child = NULL;
  enumerator_t* children = ike_sa->create_child_sa_enumerator(ike_sa);
  while (children->enumerate(children, &child)) {
    has |= child->get_state(child) == CHILD_INSTALLED &&
           config->equals(config, child->get_config(child));
  }
  children->destroy(children);
  return has;
}

static void initiate(const wish_t* wish, const match_t* match) {
  ike_sa_manager_t* manager = charon->ike_sa_manager;
  ike_sa_t* ike_sa = manager->checkout_by_config(manager, match->peer);
  if (ike_sa == NULL) return;
  status_t status = SUCCESS;
  const char* name = match->child->get_name(match->child);
  const bool is_due = !is_negotiating(ike_sa) && attempts_take_turn(wish->tunnel, name);
  if (is_due && has_child(ike_sa, match->child)) {
    if (wish->source != NULL) {
      DBG1(DBG_KNL,
           "child '%s' is up, but does not carry %R === %R in tunnel '%s'; if the peer "
           "narrows it, configure one child for each pair of subnets",
           name, wish->source, wish->destination, wish->logged_name);
    }
  } else if (is_due) {
    DBG1(DBG_KNL, "warpseald needs an SA for its tunnel '%s'", wish->logged_name);
    child_init_args_t packet = {.src = wish->source, .dst = wish->destination};
    status = ike_sa->initiate(ike_sa, match->child->get_ref(match->child), &packet);
  } else if (ike_sa->get_state(ike_sa) == IKE_CREATED && !is_negotiating(ike_sa)) {
    status = DESTROY_ME;  // it was made only for this
  }
  (status == DESTROY_ME ? manager->checkin_and_destroy : manager->checkin)(manager, ike_sa);
}

static job_requeue_t fulfil(void* data) {
  const wish_t* wish = data;
  linked_list_t* matches = linked_list_create();
  find_children(wish, TRUE, matches);
  const bool by_name = matches->get_count(matches) != 0;
  if (!by_name && wish->remote != NULL) find_children(wish, FALSE, matches);

  bool has_called = FALSE;
  match_t* match = NULL;
  while (matches->remove_first(matches, (void**)&match) == SUCCESS) {
    if (!(has_called && wish->source != NULL) &&
        can_be_called(match->peer, by_name ? NULL : wish->remote)) {
      initiate(wish, match);
      has_called = TRUE;
    }
    match->child->destroy(match->child);
    match->peer->destroy(match->peer);
    free(match);
  }
  matches->destroy(matches);
  if (!has_called) DBG2(DBG_KNL, "no connection can be started for tunnel '%s'", wish->logged_name);
  attempts_end_job(wish->tunnel);
  return JOB_REQUEUE_NONE;
}

void acquire_queue(json_t* event) {
  const char* tunnel = json_string_value(json_object_get(event, "tunnel"));
  if (tunnel == NULL ||
      lib->processor->get_job_load(lib->processor, JOB_PRIO_MEDIUM) > MAX_QUEUED_JOBS ||
      !attempts_begin_job(tunnel)) {
    return;
  }
  json_t* packet = json_object_get(event, "packet");
  wish_t* wish = NULL;
  INIT(wish, .tunnel = strdup(tunnel), .logged_name = printable(tunnel),
       .remote = host_in(event, "remote", 0), .source = end_of(packet, "source", "source_port"),
       .destination = end_of(packet, "destination", "destination_port"));
  lib->processor->queue_job(lib->processor,
                            &callback_job_create(fulfil, wish, destroy_wish, NULL)->job);
}
