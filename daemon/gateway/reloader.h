#pragma once

#include <future>

#include "config/load.h"
#include "daemon/gateway/control_counters.h"
#include "daemon/gateway/gateway.h"

namespace warpseal {

// Reads the configuration again and applies all of it or none. The reading has a thread of its own,
// since for a large file it takes longer than the lanes can do without the supervisor. Neither a
// file nor the state folder that hangs holds up the supervisor, a later reload or the stop.
class Reloader {
 public:
  // It has been applied if there are no errors.
  struct Outcome {
    std::vector<std::string> errors;
    std::vector<std::string> warnings;
  };
  using Callback = std::function<void(const Outcome&)>;

  // `running` need not have its tunnels.
  Reloader(const std::filesystem::path& file, Config running, Gateway& gateway,
           ControlCounters& counters);
  ~Reloader() { is_ending_ = true; }
  Reloader(const Reloader&) = delete;
  Reloader& operator=(const Reloader&) = delete;

  const std::filesystem::path& file() const { return *file_; }

  // For a daemon without a control socket, before any request.
  void refuse_negotiated_tunnels() { has_socket_ = false; }
  // A later tick() calls back, after a reading that began after this call.
  void request(Callback callback = {});
  void tick(Instant now);
  // It runs after each reload, before the callbacks.
  void on_reload(std::function<void()> follow) { follow_ = std::move(follow); }
  bool is_busy() const { return !waiting_.empty() || !being_served_.empty(); }

 private:
  struct Reading {
    LoadedConfig loaded;
    std::optional<Gateway::Compiled> compiled = {};
  };

  LoadedConfig load() const;
  Reading read() const;
  void reserve_ahead(Reading& reading);
  Outcome apply(Reading reading, Instant now);

  const std::shared_ptr<const std::filesystem::path> file_;  // each loading thread has a share
  Config running_;
  bool has_socket_ = true;
  Gateway& gateway_;
  ControlCounters& counters_;
  std::function<void()> follow_;
  std::vector<Callback> being_served_;
  std::vector<Callback> waiting_;
  std::atomic<bool> is_ending_{false};
  std::optional<Reading> read_;  // it waits for the state folder
  std::future<Reading> reading_;
};

}  // namespace warpseal
