#include "daemon/gateway/reloader.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "common/limits.h"
#include "common/text.h"
#include "config/restart.h"
#include "daemon/gateway/tunnel_specs.h"

namespace warpseal {

Reloader::Reloader(const std::filesystem::path& file, Config running, Gateway& gateway,
                   ControlCounters& counters)
    : file_(std::make_shared<const std::filesystem::path>(file)),
      running_(std::move(running)),
      gateway_(gateway),
      counters_(counters) {}

void Reloader::request(Callback callback) {
  if (callback || waiting_.empty()) waiting_.push_back(std::move(callback));
}

void Reloader::tick(Instant now) {
  if (reading_.valid() && reading_.wait_for(Duration::zero()) == std::future_status::ready) {
    reserve_ahead(read_.emplace(reading_.get()));
  }
  if (read_ && !(read_->compiled && gateway_.supervisor().is_saving_ahead())) {
    const Outcome outcome = apply(*std::exchange(read_, std::nullopt), now);
    if (follow_) follow_();
    for (const Callback& callback : std::exchange(being_served_, {})) {
      if (callback) callback(outcome);
    }
  }
  if (!being_served_.empty() || waiting_.empty()) return;
  being_served_ = std::exchange(waiting_, {});
  reading_ = std::async(std::launch::async, [this] { return read(); });
}

// Nothing can interrupt a read from a dead file server, so a thread that hangs is left behind.
LoadedConfig Reloader::load() const {
  const auto failure = [&](const std::string& why) {
    LoadedConfig failed;
    failed.errors.push_back(printable(file_->string()) + ": " + why);
    return failed;
  };
  if (static_cast<size_t>(file_.use_count()) > limits::kHungReloads) {
    return failure(fmt::format("{} earlier reads of it or its key files still hang; restart",
                               limits::kHungReloads));
  }
  std::packaged_task task([file = file_] { return load_config(*file); });
  std::future<LoadedConfig> loaded = task.get_future();
  std::thread(std::move(task)).detach();
  const Instant deadline = Clock::now() + limits::kConfigReadTime;
  while (loaded.wait_for(std::chrono::milliseconds(500)) != std::future_status::ready) {
    if (!is_ending_ && Clock::now() < deadline) continue;
    return failure(fmt::format("it or one of its key files could not be read within {} s",
                               limits::kConfigReadTime.count()));
  }
  return loaded.get();
}

void Reloader::reserve_ahead(Reading& reading) {
  if (!reading.compiled) return;
  try {
    gateway_.supervisor().reserve_ahead(*reading.compiled->tunnels,
                                        static_sas_of(*reading.loaded.config));
  } catch (const std::exception& error) {
    reading.loaded.errors.emplace_back(error.what());
    reading.compiled.reset();
  }
}

Reloader::Reading Reloader::read() const {
  Reading reading{load()};
  LoadedConfig& loaded = reading.loaded;
  if (!loaded.config) return reading;
  for (const std::string& name : changes_that_need_a_restart(running_, *loaded.config)) {
    loaded.errors.push_back(fmt::format("{}: {} cannot change in a reload; undo that, or restart",
                                        printable(file_->string()), name));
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
