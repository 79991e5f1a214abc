#pragma once

#include "config/config.h"
#include "tools/cli/doctor/machine.h"
#include "tools/cli/doctor/report.h"

namespace warpseal::cli {

// What one run of `warpseal doctor` looks at, and has found. None of these opens a port.
struct Subject {
  const Config& config;
  const Machine& machine;
  Report& report;
  std::optional<std::string> daemon;  // in words, if one may be running
};

void check_hugepages(const Subject& of);
void check_cores(const Subject& of);
// A PCI device's link, and its NUMA node.
void check_placement(const Subject& of, const std::string& address);

void check_nics(const Subject& of);
void check_interfaces(const Subject& of);
void check_ike(const Subject& of);
void check_gpus(const Subject& of);

// Whether a drop-in that the package ships for its service is in place.
void check_drop_in(const Subject& of, const std::string& name, const std::string& reason);

}  // namespace warpseal::cli
