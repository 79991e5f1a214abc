// The main thread's event loop, on sd-event.
#pragma once

#include <exception>
#include <functional>
#include <memory>

#include "common/time.h"

struct sd_event;
struct sd_event_source;

namespace warpseal::control {

// One thread at a time uses it and its sources, which it outlives.
class EventLoop {
 public:
  EventLoop();

  // Waits for one event, but not past the deadline, and runs its callback. Throws what that throws.
  void run_once(Instant deadline = Instant::max());
  void run_until(Instant deadline) {
    do {
      run_once(deadline);
    } while (Clock::now() < deadline);
  }

 private:
  friend class EventSource;

  std::unique_ptr<sd_event, sd_event* (*)(sd_event*)> loop_;
  std::exception_ptr failure_;
};

// A callback may destroy its own source.
class EventSource {
 public:
  using Callback = std::function<void()>;

  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;

 protected:
  EventSource(EventLoop& loop, Callback callback) : loop_(loop), callback_(std::move(callback)) {}
  ~EventSource();

  sd_event* loop() const { return loop_.loop_.get(); }
  static int dispatch(void* self);

  sd_event_source* source_ = nullptr;

 private:
  EventLoop& loop_;
  Callback callback_;
};

// It ends before its descriptor is closed.
class DescriptorWatch : public EventSource {
 public:
  // At first it waits until there is something to read.
  DescriptorWatch(EventLoop& loop, int descriptor, Callback callback);

  void wait_for(bool reading, bool writing);
};

class Timer : public EventSource {
 public:
  Timer(EventLoop& loop, Callback callback);

  // It fires once, at the earliest time that it has been given since it last did.
  void fire_by(Instant time);
};

// Every thread has blocked the signal.
class SignalWatch : public EventSource {
 public:
  SignalWatch(EventLoop& loop, int number, Callback callback);
};

}  // namespace warpseal::control
