#pragma once

#include "config/config.h"
#include "tools/cli/doctor/machine.h"
#include "tools/cli/doctor/report.h"

namespace warpseal::cli {

// What one run of `warpseal doctor` looks at, and has found. None of these opens a port.
struct Examination {
  const Config& config;
  const Machine& machine;
  Report& report;
  bool is_daemon_running;
};

void check_hugepages(const Examination& of);
void check_cores(const Examination& of);
// A PCI device's link, and its NUMA node.
void check_placement(const Examination& of, const std::string& address);

void check_nics(const Examination& of);
void check_interfaces(const Examination& of);
void check_gpus(const Examination& of);

// Whether a drop-in that the package ships for its service is in place.
void check_drop_in(const Examination& of, const std::string& name, const std::string& reason);

}  // namespace warpseal::cli
