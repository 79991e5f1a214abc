#include "pipeline/io/eal.h"

#include <bpf/libbpf.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <spdlog/spdlog.h>
#include <xdp/libxdp.h>

#include <array>
#include <cstdio>
#include <filesystem>

#include "common/cores.h"
#include "common/device_arguments.h"
#include "common/dpdk.h"
#include "common/text.h"

namespace warpseal {
namespace {

ssize_t log_dpdk_message(void* /*cookie*/, const char* text, size_t size) {
  const std::string_view message = trimmed({text, size});
  // memif always says this where secondary processes are off.
  const bool harmless = message.find("Failed to register mp action") != std::string_view::npos;
  if (!message.empty() && !harmless) spdlog::warn("dpdk: {}", printable(message));
  return static_cast<ssize_t>(size);
}

// They also warn of each fallback that works.
template <class Level, Level kWarning>
int log_xdp_message(Level level, const char* format, va_list arguments) {
  std::array<char, 512> text{};
  if (level != kWarning || std::vsnprintf(text.data(), text.size(), format, arguments) < 0)
    return 0;
  spdlog::debug("{}", printable(trimmed(text.data())));
  return 0;
}

std::vector<std::string> arguments_for(const EalSettings& settings, unsigned main_core) {
  std::vector<std::string> arguments{"warpseal", fmt::format("--lcores=0@{}", main_core),
                                     "--no-telemetry", "--log-level=5"};
  const auto add = [&](std::initializer_list<std::string> more) {
    arguments.insert(arguments.end(), more);
  };
  // Either way nothing is shared through files, so gateways on one machine stay apart.
  if (settings.hugepages) {
    add({"--in-memory"});
  } else {
    add({"--no-huge", "--no-shconf", "-m", std::to_string(settings.heap_megabytes)});
  }
  // A VMBus device needs PCI too, for the virtual function that accelerates it.
  if (std::ranges::none_of(settings.devices, is_nic)) add({"--no-pci"});
  for (const std::string& device : settings.devices)
    add({is_nic(device) ? "-a" : "--vdev", device});
  for (const std::string& argument : settings.extra_arguments) add({argument});
  return arguments;
}

}  // namespace

Eal::Eal(const EalSettings& settings)
    : has_memif_server_(std::ranges::any_of(settings.devices, is_memif_server)) {
  rte_openlog_stream(fopencookie(nullptr, "w", {nullptr, log_dpdk_message, nullptr, nullptr}));
  libbpf_set_print(log_xdp_message<libbpf_print_level, LIBBPF_WARN>);
  libxdp_set_print(log_xdp_message<libxdp_print_level, LIBXDP_WARN>);
  const std::vector<unsigned> cores = allowed_cores();
  std::vector<std::string> arguments = arguments_for(settings, cores.front());
  std::vector<char*> pointers(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = arguments[i].data();
  const int status = rte_eal_init(static_cast<int>(arguments.size()), pointers.data());
  run_on_cores(cores);
  if (status < 0 && !std::filesystem::is_directory("/sys/module")) {
    throw std::runtime_error(
        "DPDK did not start, because there is no folder /sys/module; in a container, mount the "
        "host's /sys, or an empty folder there");
  }
  if (status < 0) {
    throw std::runtime_error(
        fmt::format("DPDK did not start; its messages above say why. Check each port's device{}",
                    settings.hugepages ? ", and reserve hugepages (see warpseal doctor)" : ""));
  }
}

Eal::~Eal() {
  if (!has_memif_server_) {
    rte_eal_cleanup();
    return;
  }
  // That driver leaves its listener with the interrupt thread, which crashes if it wakes after the
  // clean-up has unmapped DPDK's memory. The memory has no files, so the exit frees it.
  uint16_t id = 0;
  RTE_ETH_FOREACH_DEV(id) rte_eth_dev_close(id);
}

DpdkThread::DpdkThread() {
  if (rte_thread_register() != 0) throw std::runtime_error("DPDK has no room for another thread");
}

DpdkThread::~DpdkThread() {
  rte_thread_unregister();
}

}  // namespace warpseal
