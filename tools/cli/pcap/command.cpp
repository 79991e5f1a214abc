#include "tools/cli/pcap/command.h"

#include <spdlog/spdlog.h>

#include "common/text.h"
#include "config/load.h"
#include "daemon/gateway/setup.h"
#include "daemon/gateway/tunnel_specs.h"
#include "tools/cli/interruption.h"
#include "tools/cli/pcap/capture_reader.h"
#include "tools/cli/pcap/decryptor.h"
#include "tools/cli/pcap/encryptor.h"
#include "tools/cli/progress_bar.h"

namespace warpseal::cli {
namespace {

// What has been read is converted and kept, even if the file then breaks off.
template <class Direction>
void convert(CaptureReader& reader, Direction& direction, JobQueue& jobs, CaptureWriter& writer) {
  ProgressBar progress(reader.size());
  while (!Interruption::is_requested()) {
    if (reader.is_dry()) {
      jobs.drain();
      writer.flush();
    }
    const auto frame = reader.next();
    if (!frame) break;
    direction.add_frame(*frame);
    progress.update([&] { return reader.position(); });
  }
  direction.drain();
  writer.flush();
}

}  // namespace

bool run_pcap(const PcapOptions& options) {
  LoadedConfig loaded = load_config(options.config);
  for (const std::string& error : loaded.errors) spdlog::error("{}", error);
  if (!loaded.config) return false;
  Config& config = *loaded.config;

  if (std::ranges::all_of(config.tunnels, &TunnelConfig::is_negotiated)) {
    throw std::runtime_error("the configuration has no static keys; all its tunnels use IKE");
  }
  CaptureWriter::check_path(options.output, options.input);
  CaptureReader reader(options.input);
  if (options.encrypts && config.is_layer2() && reader.framing() != Framing::kEthernet) {
    throw std::runtime_error(fmt::format(
        "a layer-2 tunnel carries Ethernet frames, and {} has none", printable(options.input)));
  }
  if (options.encrypts) {
    spdlog::warn("a live peer may accept these packets, because they use the tunnel's real keys");
  }

  const Interruption interruption;
  const auto engine = make_engine(config, key_slots_filled(config));
  const Eal eal(portless_eal_settings_for(config));
  Tunnels tunnels(config, *engine, options.encrypts);
  CaptureWriter writer(options.output, config.is_layer2() ? Framing::kEthernet : reader.framing());
  FrameCounts counts;
  JobQueue jobs(*engine, config.scheduler, tunnels, writer);
  interruption.listen();
  if (options.encrypts) {
    Encryptor encryptor(reader.framing(), tunnels, jobs, counts);
    convert(reader, encryptor, jobs, writer);
  } else {
    Decryptor decryptor(reader.framing(), tunnels, jobs, counts, options.esn_high);
    convert(reader, decryptor, jobs, writer);
  }

  const std::string_view verb = options.encrypts ? "encrypted" : "decrypted";
  fmt::print(CaptureWriter::is_standard_output(options.output) ? stderr : stdout, "{}",
             options.json ? counts.as_json(verb) : counts.as_text(verb));
  const auto error = Interruption::is_requested() ? "interrupted; the output has the earlier frames"
                                                  : reader.error();
  if (error) spdlog::error("{}", *error);
  return !error;
}

}  // namespace warpseal::cli
