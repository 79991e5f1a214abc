#include "daemon/gateway/reloader.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "common/text.h"
#include "config/restart.h"

namespace warpseal {

Reloader::Reloader(const std::filesystem::path& file, Config running, Gateway& gateway,
                   ControlCounters& counters)
    : file_(file), running_(std::move(running)), gateway_(gateway), counters_(counters) {}

void Reloader::request(Callback callback) {
  if (callback || waiting_.empty()) waiting_.push_back(std::move(callback));
}

void Reloader::tick(Instant now) {
  if (reading_.valid() && reading_.wait_for(Duration::zero()) == std::future_status::ready) {
    const Outcome outcome = apply(reading_.get(), now);
    for (const Callback& callback : std::exchange(being_served_, {})) {
      if (callback) callback(outcome);
    }
  }
  if (reading_.valid() || waiting_.empty()) return;
  being_served_ = std::exchange(waiting_, {});
  reading_ = std::async(std::launch::async, [this] { return read(); });
}

Reloader::Reading Reloader::read() const {
  Reading reading{load_config(file_)};
  LoadedConfig& loaded = reading.loaded;
  if (!loaded.config) return reading;
  for (const std::string& name : changes_that_need_a_restart(running_, *loaded.config)) {
    loaded.errors.push_back(fmt::format("{}: {} cannot change in a reload; undo that, or restart",
                                        printable(file_.string()), name));
  }
  if (!has_socket_ && std::ranges::any_of(loaded.config->tunnels, &TunnelConfig::is_negotiated)) {
    loaded.errors.emplace_back(
        "keying = \"ike\" needs the control socket, which could not be opened; fix that and "
        "restart");
  }
  try {
    if (loaded.errors.empty()) reading.compiled.emplace(*loaded.config);
  } catch (const std::exception& error) {
    loaded.errors.emplace_back(error.what());
  }
  return reading;
}

Reloader::Outcome Reloader::apply(Reading reading, Instant now) {
  Outcome outcome{std::move(reading.loaded.errors), std::move(reading.loaded.warnings)};
  try {
    if (reading.compiled) gateway_.reload(*reading.loaded.config, *reading.compiled, now);
  } catch (const std::exception& error) {
    outcome.errors.emplace_back(error.what());
  }
  const bool failed = !outcome.errors.empty();
  (failed ? counters_.reloads_failed : counters_.reloads_done).add();
  counters_.last_reload_failed.set(failed ? 1 : 0);
  if (failed) {
    for (const std::string& error : outcome.errors) spdlog::error("{}", error);
    spdlog::error("not reloaded; the previous configuration is still in use");
    return outcome;
  }
  const Config& config = *reading.loaded.config;
  spdlog::set_level(spdlog::level::from_str(config.log_level));
  for (const std::string& warning : outcome.warnings) spdlog::warn("{}", warning);
  spdlog::info("reloaded: tunnels {}, policies {}", config.tunnels.size(), config.policies.size());
  return outcome;
}

}  // namespace warpseal
