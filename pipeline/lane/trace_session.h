#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "common/limits.h"
#include "pipeline/lane/trace_ring.h"

namespace warpseal {

// A capture or a trace: what it asks of the lanes, and what they have seen for it.
struct TraceSession {
  struct Choice {
    std::optional<PortId> port;
    std::function<bool(ConstBytes frame)> filter;  // lanes call it, so it has to be quick
    size_t kept_bytes;

    bool covers(PortId id, ConstBytes frame) const {
      return port.value_or(id) == id && (!filter || filter(frame));
    }
  };

  TraceSession(Choice wanted, size_t lanes) : choice(std::move(wanted)) {
    for (size_t i = 0; i < lanes; ++i) seen.emplace_back(limits::kTraceRingBytes);
  }

  // A trace follows packets from now on, under the numbers after `last`. Every lane has the session
  // by now, or one could miss the end of a packet that another has handed over.
  void start_numbering(uint32_t last, uint32_t count) {
    last_number_.store(last);
    end_.store(last + count);
  }
  // 0 if there is none left.
  uint32_t take_number() {
    const uint32_t end = end_.load();
    for (uint32_t last = last_number_.load(); last < end;) {
      if (last_number_.compare_exchange_weak(last, last + 1)) return last + 1;
    }
    return 0;
  }

  const Choice choice;
  std::deque<TraceRing> seen;  // by lane

 private:
  std::atomic<uint32_t> last_number_{0};
  std::atomic<uint32_t> end_{0};
};

struct TraceSessions {
  std::shared_ptr<TraceSession> capture;
  std::shared_ptr<TraceSession> trace;
};

}  // namespace warpseal
