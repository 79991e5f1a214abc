#include "tools/bench/rfc2544/gateway_count.h"

#include <civetweb.h>
#include <fmt/format.h>

#include <array>
#include <memory>
#include <sstream>

#include "common/text.h"

namespace warpseal::bench::rfc2544 {
namespace {

std::string download_metrics(const std::string& where) {
  const size_t colon = where.rfind(':');
  const auto port = parse_unsigned(where.substr(colon + 1));
  if (colon == std::string::npos || colon == 0 || !port || *port > UINT16_MAX) {
    throw std::runtime_error("--metrics must be HOST:PORT, not " + printable(where));
  }
  const std::string host = where[0] == '[' ? where.substr(1, colon - 2) : where.substr(0, colon);
  std::array<char, 16384> buffer{};
  const std::unique_ptr<mg_connection, decltype(&mg_close_connection)> connection(
      mg_download(host.c_str(), static_cast<int>(*port), 0, buffer.data(), buffer.size(),
                  "GET /metrics HTTP/1.0\r\n\r\n"),
      mg_close_connection);
  if (connection == nullptr) {
    throw std::runtime_error(fmt::format(
        "cannot read the gateway's metrics at {}: {}; start the daemon, and check --metrics",
        printable(where), printable(buffer.data())));
  }
  std::string page;
  for (int got = 0; (got = mg_read(connection.get(), buffer.data(), buffer.size())) > 0;) {
    page.append(buffer.data(), got);
  }
  return page;
}

}  // namespace

GatewayCounts read_gateway_counts(const std::string& metrics) {
  std::istringstream page(download_metrics(metrics));
  GatewayCounts counts;
  bool has_tunnel = false;
  for (std::string line; std::getline(page, line);) {
    const std::string_view series = std::string_view(line).substr(0, line.rfind(' '));
    const auto value = [&] { return static_cast<uint64_t>(std::stod(line.substr(series.size()))); };
    if (series == R"(warpseal_port_receive_queues{port="plain"})") counts.plain_queues = value();
    if (series == R"(warpseal_port_receive_queues{port="cipher"})") counts.cipher_queues = value();
    if (!series.starts_with("warpseal_tunnel_packets_total{")) continue;
    for (const Direction direction : kDirections) {
      if (!series.ends_with(fmt::format(R"(,direction="{}"}})", label_of(direction)))) continue;
      counts.packets[direction] += value();
      has_tunnel = true;
    }
  }
  if (!has_tunnel) throw std::runtime_error(printable(metrics) + " shows no tunnel of warpseal");
  return counts;
}

}  // namespace warpseal::bench::rfc2544
