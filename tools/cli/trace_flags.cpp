#include "tools/cli/trace_flags.h"

#include <fmt/ranges.h>
#include <pcap/pcap.h>

#include <thread>

#include "tools/cli/interruption.h"

namespace warpseal::cli {
namespace {

// Here and not in the daemon, since it may have to look up a name.
control::Json compile_filter(const std::string& expression) {
  const std::unique_ptr<pcap_t, decltype(&pcap_close)> ethernet(
      pcap_open_dead(DLT_EN10MB, UINT16_MAX), pcap_close);
  bpf_program program{};
  if (pcap_compile(ethernet.get(), &program, expression.c_str(), 1, PCAP_NETMASK_UNKNOWN) != 0) {
    throw std::runtime_error(fmt::format("the filter \"{}\": {}; see pcap-filter(7)",
                                         printable(expression),
                                         printable(pcap_geterr(ethernet.get()))));
  }
  control::Json code = control::Json::array();
  for (const bpf_insn& one : std::span(program.bf_insns, program.bf_len)) {
    code.push_back({one.code, one.jt, one.jf, one.k});
  }
  pcap_freecode(&program);
  return code;
}

}  // namespace

void TraceFlags::add_to(CLI::App& command) {
  daemon.add_to(command);
  command.add_option("-p,--port", port, "Only the port of this name, such as plain or cipher");
  command.add_option("--seconds", seconds, "Stop after this long")->check(CLI::Range(0.001, 1e8));
  command.add_option("FILTER", filter, "As for tcpdump: host 10.1.0.2 and icmp");
}

control::Json TraceFlags::request_for(const char* operation) const {
  control::Json request{{"op", operation}};
  if (!port.empty()) request["port"] = port;
  if (!filter.empty())
    request["filter"] = compile_filter(fmt::format("{}", fmt::join(filter, " ")));
  return request;
}

void TraceFlags::poll(control::Client& client, const char* operation,
                      const std::function<bool(const control::Json&)>& take) const {
  constexpr std::chrono::milliseconds kPause{10};
  constexpr std::chrono::seconds kMaxDrain{1};  // under a flood there is always more
  const Instant start = Clock::now();
  std::optional<Instant> stopped;
  for (;;) {
    const bool is_late = seconds != 0 && in_seconds(Clock::now() - start) >= seconds;
    if (!stopped && (is_late || Interruption::is_requested())) stopped = Clock::now();
    const control::Json answer = client.demand({{"op", operation}});
    const bool has_more = answer.value("more", false);
    if (!take(answer) || (stopped && (!has_more || Clock::now() > *stopped + kMaxDrain))) return;
    if (!has_more) std::this_thread::sleep_for(kPause);
  }
}

}  // namespace warpseal::cli
