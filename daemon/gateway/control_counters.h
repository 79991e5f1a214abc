#pragma once

#include "common/counter.h"

namespace warpseal {

struct ControlCounters {
  Counter reloads_done;
  Counter reloads_failed;
  Counter last_reload_failed;
  Counter subscribers;
  Counter lost_log_lines;
  Counter refused_routes;
  Counter route_dumps;
};

}  // namespace warpseal
