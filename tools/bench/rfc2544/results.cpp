#include "tools/bench/rfc2544/results.h"

#include <fmt/format.h>

#include "daemon/control/wire.h"

namespace warpseal::bench::rfc2544 {
namespace {

std::vector<std::string> cells_of(const Results& results, const FrameSizes& sizes,
                                  const Trial& trial) {
  const double gbps = sizes.gbps_on_wire(trial.per_second());
  std::vector<std::string> cells{sizes.name, fmt::format("{:.4f}", trial.per_second() / 1e6),
                                 fmt::format("{:.3f}", gbps),
                                 fmt::format("{:.1f}", 100 * gbps / results.capacity_gbps())};
  for (const auto time :
       {&Trial::Latency::median_us, &Trial::Latency::p99_us, &Trial::Latency::max_us}) {
    cells.push_back(trial.latency ? fmt::format("{:.1f}", (*trial.latency).*time) : "-");
  }
  return cells;
}

Table headed(const char* last) {
  return {{"frame", "Mpps", "Gbps", "% of line", "median us", "p99 us", "most us", last}};
}

std::string aligned(const Table& table) {
  std::string text;
  for (const auto& row : table) {
    for (const std::string& cell : row) text += fmt::format("{:>11}", cell);
    text += '\n';
  }
  return text;
}

control::Json json_of(const FrameSizes& sizes, const Trial& trial) {
  control::Json latency;
  if (trial.latency) {
    latency = {{"p50", trial.latency->median_us},
               {"p99", trial.latency->p99_us},
               {"max", trial.latency->max_us}};
  }
  const auto gbps_of = [&](uint64_t frames) {
    return sizes.gbps_on_wire(static_cast<double>(frames) / trial.seconds);
  };
  return {{"asked_mpps", trial.asked_per_second / 1e6},
          {"mpps", trial.per_second() / 1e6},
          {"gbps", sizes.gbps_on_wire(trial.per_second())},
          {"encrypt_gbps", gbps_of(trial.sent - trial.sent_as_esp)},
          {"decrypt_gbps", gbps_of(trial.sent_as_esp)},
          {"sent", trial.sent},
          {"encrypted", trial.encrypted},
          {"decrypted", trial.decrypted},
          {"received", trial.received},
          {"latency_us", latency}};
}

}  // namespace

Table throughput_table(const Results& results) {
  Table table = headed("limit");
  for (const Findings& one : results.findings) {
    if (!one.throughput) {
      table.push_back({one.sizes.name, "0", "0", "0", "-", "-", "-", "loss"});
      continue;
    }
    const bool lost_at_top = one.by_load.front().loss() != 0;
    table.push_back(cells_of(results, one.sizes, *one.throughput));
    table.back().emplace_back(lost_at_top ? "loss" : one.limited_by_tester ? "tester" : "line");
  }
  return table;
}

Table load_table(const Results& results) {
  Table table = headed("% lost");
  for (const Findings& one : results.findings) {
    for (const Trial& trial : one.by_load) {
      table.push_back(cells_of(results, one.sizes, trial));
      table.back().push_back(fmt::format("{:.3g}", 100 * trial.loss()));
    }
  }
  return table;
}

std::string describe_method(const Results& results) {
  std::string more;
  if (results.direction == "decrypt") more = " The tester sent ESP the opposite way.";
  if (results.direction == "duplex") {
    more = " The tester also sent ESP the opposite way, and rates are the sum of both directions.";
  }
  if (results.queues != 1 || results.cores != 1) {
    more += fmt::format(" Queues of each port: {}. Cores of the tester: {}.", results.queues,
                        results.cores);
  }
  return fmt::format(
      "From {} to {}, a line of {:g} Gbps, trials of {:g} s{}. Gbps count the plain frames with "
      "their preamble and gap. Latency includes the tester's own ports.{}",
      printable(results.send_device), printable(results.receive_device), results.line_gbps,
      results.trial_seconds, results.trial_seconds < 60 ? " (RFC 2544 asks for 60)" : "", more);
}

std::string as_tables(const Results& results) {
  return fmt::format("{}\n\nThroughput without loss\n{}\nLoss by load\n{}",
                     describe_method(results), aligned(throughput_table(results)),
                     aligned(load_table(results)));
}

std::string as_json(const Results& results) {
  control::Json all{{"send", results.send_device},    {"receive", results.receive_device},
                    {"line_gbps", results.line_gbps}, {"trial_seconds", results.trial_seconds},
                    {"direction", results.direction}, {"queues", results.queues},
                    {"cores", results.cores}};
  for (const Findings& one : results.findings) {
    control::Json size{
        {"frame", one.sizes.name},
        {"throughput", one.throughput ? json_of(one.sizes, *one.throughput) : control::Json()},
        {"limited_by_tester", one.limited_by_tester}};
    for (const Trial& trial : one.by_load) size["by_load"].push_back(json_of(one.sizes, trial));
    all["sizes"].push_back(std::move(size));
  }
  return control::as_text(all) + '\n';
}

}  // namespace warpseal::bench::rfc2544
