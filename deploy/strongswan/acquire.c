// SPDX-License-Identifier: GPL-2.0-or-later
#include "acquire.h"

#include <daemon.h>
#include <processing/jobs/callback_job.h>

#include "attempts.h"
#include "children.h"
#include "connections.h"
#include "convert.h"
#include "failures.h"
#include "versions.h"

// Acquires come again. A look-up takes one of charon's threads for as long as DNS is silent.
enum { MAX_QUEUED_JOBS = 256, MAX_LOOKUPS = 3 };

static atomic_uint lookups;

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
  const connection_t* own;  // NULL: it is in swanctl.conf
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
  linked_list_t* selectors = configured_selectors(child, local);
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
    if (connections_have(peer)) continue;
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

static bool has_selector_for(child_sa_t* child, bool local, traffic_selector_t* end) {
  bool has = end == NULL;
  traffic_selector_t* selector = NULL;
  enumerator_t* selectors = child->create_ts_enumerator(child, local);
  while (!has && selectors->enumerate(selectors, &selector)) {
    traffic_selector_t* common = end->get_subset(end, selector);
    has = common != NULL;
    DESTROY_IF(common);
  }
  selectors->destroy(selectors);
  return has;
}

// Counts the children of that configuration, and says whether one already does what is wished.
static bool is_fulfilled(const wish_t* wish, ike_sa_t* ike_sa, const match_t* match,
                         size_t* count) {
  child_cfg_t* config = match->child;
  bool is = FALSE;
  child_sa_t* child = NULL;
  enumerator_t* children = ike_sa->create_child_sa_enumerator(ike_sa);
  while (children->enumerate(children, &child)) {
    if (child->get_state(child) != CHILD_INSTALLED ||
        (match->own == NULL && !config->equals(config, child->get_config(child)))) {
      continue;
    }
    *count += child_resource(child->get_spi(child, TRUE)) <= 0 ? 1 : 0;
    is |= has_selector_for(child, TRUE, wish->source) &&
          has_selector_for(child, FALSE, wish->destination);
  }
  children->destroy(children);
  return is;
}

// Some peers take only one pair of subnets in each child.
static size_t max_children(json_t* settings) {
  return max(1, json_array_size(json_object_get(settings, "local_selectors")) *
                    json_array_size(json_object_get(settings, "remote_selectors")));
}

// NULL if it has none, or if it is not the tunnel's turn.
static host_t* look_up_peer(const wish_t* wish, const match_t* match) {
  json_t* settings = match->own->settings;
  const int family = strchr(text_in(settings, "local"), ':') != NULL ? AF_INET6 : AF_INET;
  host_t* address = NULL;
  if (++lookups <= MAX_LOOKUPS &&
      attempts_take_turn(wish->tunnel, match->child->get_name(match->child))) {
    address = host_create_from_dns((char*)text_in(settings, "remote_name"), family, IKEV2_UDP_PORT);
    if (address == NULL) {
      failures_report(wish->tunnel, "peer_unreachable", "its name cannot be resolved");
    }
  }
  --lookups;
  return address;
}

// NEED_MORE asks for the `address` of the peer's host name.
static status_t negotiate(ike_sa_t* ike_sa, const wish_t* wish, const match_t* match,
                          host_t* address) {
  const char* name = match->child->get_name(match->child);
  json_t* settings = match->own != NULL ? match->own->settings : NULL;
  size_t children = 0;
  if (is_negotiating(ike_sa) || is_fulfilled(wish, ike_sa, match, &children)) return SUCCESS;
  if (text_in(settings, "remote_name") != NULL && ike_sa->get_state(ike_sa) == IKE_CREATED) {
    if (address == NULL) return NEED_MORE;
    ike_sa->set_other_host(ike_sa, address->clone(address));
  } else if (!attempts_take_turn(wish->tunnel, name)) {
    return SUCCESS;
  }
  if (children >= max_children(settings)) {
    DBG1(DBG_KNL,
         "child '%s' is up, but does not carry %R === %R in tunnel '%s'; if the peer narrows it, "
         "configure one child for each pair of subnets",
         name, wish->source, wish->destination, wish->logged_name);
    return SUCCESS;
  }
  DBG1(DBG_KNL, "warpseald needs an SA for its tunnel '%s'", wish->logged_name);
  child_init_args_t packet = for_packet(wish->source, wish->destination);
  // charon would take a second child of the same configuration for a duplicate.
  child_cfg_t* child = children == 0
                           ? match->child->get_ref(match->child)
                           : connection_child_for(match->own, wish->source, wish->destination);
  return ike_sa->initiate(ike_sa, child, &packet);
}

static status_t try_with(const wish_t* wish, const match_t* match, host_t* address) {
  ike_sa_manager_t* manager = charon->ike_sa_manager;
  ike_sa_t* ike_sa = manager->checkout_by_config(manager, match->peer);
  if (ike_sa == NULL) return FAILED;
  const status_t status = negotiate(ike_sa, wish, match, address);
  const bool must_go =
      status == DESTROY_ME || (ike_sa->get_state(ike_sa) == IKE_CREATED && !is_negotiating(ike_sa));
  (must_go ? manager->checkin_and_destroy : manager->checkin)(manager, ike_sa);
  return status;
}

// Every search of the IKE SAs would wait for one that is checked out during a look-up.
static void initiate(const wish_t* wish, const match_t* match) {
  if (try_with(wish, match, NULL) != NEED_MORE || match->own == NULL) return;
  host_t* address = look_up_peer(wish, match);
  if (address == NULL) return;
  try_with(wish, match, address);
  address->destroy(address);
}

static void initiate_from_swanctl(const wish_t* wish) {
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
}

static job_requeue_t fulfil(void* data) {
  const wish_t* wish = data;
  connection_t* own = connection_named(wish->tunnel);
  if (own == NULL) {
    initiate_from_swanctl(wish);
  } else if (own->problem[0] == '\0') {
    initiate(wish, &(match_t){own->peer, own->child, own});
  }
  connection_release(own);
  attempts_end_job(wish->tunnel);
  return JOB_REQUEUE_NONE;
}

// warpseald asks once a second for each tunnel that is down, and a job searches all IKE SAs.
static bool is_worth_a_job(const char* tunnel) {
  connection_t* own = connection_named(tunnel);
  const bool is = own == NULL || (flag_in(own->settings, "initiate") &&
                                  attempts_is_due(tunnel, own->child->get_name(own->child)));
  connection_release(own);
  return is;
}

void acquire_queue(json_t* event) {
  const char* tunnel = json_string_value(json_object_get(event, "tunnel"));
  if (tunnel == NULL || !is_worth_a_job(tunnel) ||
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
