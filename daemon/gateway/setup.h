// What a configuration asks of the process, before there is a gateway.
#pragma once

#include "config/config.h"
#include "pipeline/engine/batch_pacer.h"
#include "pipeline/engine/engine.h"
#include "pipeline/io/eal.h"

namespace warpseal {

EalSettings eal_settings_for(const Config& config);
// With room for the tables, but no ports.
EalSettings portless_eal_settings_for(const Config& config);

// Before DPDK starts, whose drivers may fail on a missing or disabled interface without saying why.
void warn_of_unusable_interfaces(const Config& config);

SchedulerSettings scheduler_settings(const SchedulerConfig& config, const QueueShape& preferred);

// An engine that has passed its known-answer tests. Logs which, and why if "auto" did not get the
// GPU.
std::unique_ptr<Engine> make_engine(const Config& config, size_t key_slots);

}  // namespace warpseal
