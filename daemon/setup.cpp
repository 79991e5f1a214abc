#include "daemon/setup.h"

#include <spdlog/spdlog.h>

#include "daemon/tunnel_specs.h"
#include "gpu/gpu_engine.h"
#include "pipeline/engine/cpu_engine.h"
#include "pipeline/engine/self_test.h"

namespace warpseal {
namespace {

std::unique_ptr<Engine> tested(std::unique_ptr<Engine> engine) {
  run_known_answer_tests(*engine);
  spdlog::info("engine: {} ({}); known-answer tests passed", name_of(engine->kind()),
               engine->description());
  return engine;
}

}  // namespace

EalSettings eal_settings_for(const Config& config) {
  EalSettings settings;
  for (const PortConfig* port : {&config.plain, &config.cipher}) {
    (port->is_pci ? settings.pci_devices : settings.virtual_devices).push_back(port->device);
  }
  settings.extra_arguments = config.dpdk.eal_arguments;
  settings.hugepages = config.dpdk.hugepages.value_or(!settings.pci_devices.empty());

  // Untouched heap costs nothing, so leave ample room for the selectors' trie.
  size_t selector_pairs = 0;
  for (const TunnelConfig& tunnel : config.tunnels) {
    selector_pairs += tunnel.local_subnets.size() * tunnel.remote_subnets.size();
  }
  settings.heap_megabytes += 8 * config.lanes() + selector_pairs / 128;
  return settings;
}

std::unique_ptr<Engine> make_engine_for(const Config& config) {
  return make_engine(config.engine, key_slots_needed(config), config.cipher_workers);
}

std::unique_ptr<Engine> make_engine(EngineChoice choice, size_t key_slots, size_t cipher_workers) {
  if (choice != EngineChoice::kCpu) {
    try {
      return tested(make_gpu_engine(key_slots));
    } catch (const EngineUnavailable& why) {
      if (choice == EngineChoice::kGpu) {
        throw EngineUnavailable(fmt::format(
            "the GPU engine cannot run: {}; engine \"auto\" or \"cpu\" works without it",
            why.what()));
      }
      spdlog::warn("using the CPU engine, because the GPU engine cannot run: {}", why.what());
    }
  }
  return tested(make_cpu_engine(key_slots, cipher_workers));
}

}  // namespace warpseal
