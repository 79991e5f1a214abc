// warpseal capture: the frames that the ports receive and send, as pcapng.
#include <fmt/format.h>

#include "common/hex.h"
#include "tools/cli/interruption.h"
#include "tools/cli/pcap/capture_writer.h"
#include "tools/cli/pcap/pcapng_writer.h"
#include "tools/cli/trace_flags.h"

namespace warpseal::cli {
namespace {

using control::Json;

struct CaptureOptions {
  TraceFlags watch;
  std::string output;
  size_t count = SIZE_MAX;
  uint32_t snap_length = 0;
};

bool capture(const CaptureOptions& options) {
  Interruption().listen();
  CaptureWriter::check_path(options.output, "");
  Json request = options.watch.request_for("capture");
  if (options.snap_length != 0) request["snap_length"] = options.snap_length;
  control::Client client(options.watch.daemon.socket_path());
  // The first release does not name its ports.
  const auto ports =
      client.demand(request).value("ports", std::vector<std::string>{"plain", "cipher"});
  // Only now, so that a refusal costs no earlier capture.
  PcapngWriter writer(options.output, ports);
  fmt::print(stderr, "capturing\n");

  size_t written = 0;
  uint64_t missed = 0;
  options.watch.poll(client, "read_capture", [&](const Json& answer) {
    missed = answer["missed"];
    for (const Json& frame : answer["frames"]) {
      if (written == options.count) break;
      const auto port = std::ranges::find(ports, frame.value("port", "")) - ports.begin();
      writer.write({static_cast<uint32_t>(port), frame["sent"], frame["nanoseconds"],
                    frame["bytes"], from_hex(frame.value("data", "")).value()});
      ++written;
    }
    writer.flush();
    return written < options.count;
  });
  FILE* report = CaptureWriter::is_standard_output(options.output) ? stderr : stdout;
  if (options.watch.daemon.json) {
    fmt::print(report, "{}\n", Json{{"frames", written}, {"missed", missed}}.dump());
  } else {
    fmt::print(report, "{} frames captured, {} missed{}\n", written, missed,
               missed != 0 ? "; give a filter, or --snap-length" : "");
  }
  return true;
}

}  // namespace

void add_capture(CLI::App& app, Task& task) {
  CLI::App& command = *app.add_subcommand("capture", "Write the ports' frames as pcapng");
  CaptureOptions& options = on_command(command, task, capture);
  options.watch.add_to(command);
  command.add_option("-w,--write", options.output, "The file, or - for standard output")
      ->type_name("FILE")
      ->required();
  command.add_option("-n,--count", options.count, "Stop after this many frames")
      ->check(CLI::PositiveNumber);
  command.add_option("-s,--snap-length", options.snap_length, "Maximum bytes saved per frame");
  command.footer("The file may contain unencrypted traffic, so only its owner can read it.");
}

}  // namespace warpseal::cli
