#pragma once

#include <deque>
#include <utility>

#include "pipeline/io/device.h"

namespace warpseal {

// Several devices as one, by DPDK's bonding driver. The members are all NICs, or all net_af_packet.
class Bond {
 public:
  struct Member {
    Member(const std::string& name, uint16_t tag_bytes, std::mutex& mutex)
        : device(name, tag_bytes, mutex) {}

    Device device;
    bool is_attached = false;
    // Any thread may read these. An active member carries traffic.
    std::atomic<bool> is_up{false};
    std::atomic<bool> is_active{false};
  };

  Bond(BondMode mode, std::span<const std::string> members, uint16_t tag_bytes, std::mutex& mutex);

  // Of the device that the driver has made. That must be closed before the members.
  const std::string& name() const { return name_; }
  BondMode mode() const { return mode_; }
  std::deque<Member>& members() { return members_; }
  const std::deque<Member>& members() const { return members_; }

  // The driver polls only the primary. A standby's ring would overflow, and hold stale frames when
  // it takes over. For the thread that polls that queue.
  void discard_on_standby(uint16_t queue, Burst room) const;

  // These two are for the one thread that watches the links.
  LinkState read_link();
  // Whether a backup has taken over since the last call.
  bool take_failover() { return std::exchange(has_failed_over_, false); }

 private:
  void attach(Member& member);
  void follow_linux(std::span<const bool> are_up);
  bool is_in_use(const Member& member) const;

  BondMode mode_;
  std::string name_;
  uint16_t id_ = 0;
  std::deque<Member> members_;
  const Member* primary_ = nullptr;  // the last, of active-backup
  bool has_failed_over_ = false;
};

}  // namespace warpseal
