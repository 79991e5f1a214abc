#include "daemon/control/event_loop.h"

#include <systemd/sd-event.h>

#include <system_error>
#include <utility>

namespace warpseal::control {
namespace {

void check(int status) {
  if (status < 0) throw std::system_error(-status, std::generic_category(), "in the event loop");
}

uint64_t microseconds_in(Duration time) {
  return std::chrono::ceil<std::chrono::microseconds>(std::max(time, Duration::zero())).count();
}

sd_event* new_loop() {
  sd_event* loop = nullptr;
  check(sd_event_new(&loop));
  return loop;
}

}  // namespace

EventLoop::EventLoop() : loop_(new_loop(), sd_event_unref) {}

void EventLoop::run_once(Instant deadline) {
  const bool is_endless = deadline == Instant::max();
  check(sd_event_run(loop_.get(),
                     is_endless ? UINT64_MAX : microseconds_in(deadline - Clock::now())));
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

EventSource::~EventSource() {
  sd_event_source_disable_unref(source_);
}

// No exception may pass through the library's C.
int EventSource::dispatch(void* self) {
  EventLoop& loop = static_cast<EventSource*>(self)->loop_;
  try {
    const Callback callback = static_cast<EventSource*>(self)->callback_;
    callback();
  } catch (...) {
    loop.failure_ = std::current_exception();
  }
  return 0;
}

DescriptorWatch::DescriptorWatch(EventLoop& event_loop, int descriptor, Callback callback)
    : EventSource(event_loop, std::move(callback)) {
  const auto on_ready = [](sd_event_source*, int, uint32_t, void* self) { return dispatch(self); };
  check(sd_event_add_io(loop(), &source_, descriptor, EPOLLIN, on_ready,
                        static_cast<EventSource*>(this)));
}

// A descriptor that has hung up is always ready, so with nothing to wait for it is turned off.
void DescriptorWatch::wait_for(bool reading, bool writing) {
  const uint32_t events = (reading ? EPOLLIN : 0U) | (writing ? EPOLLOUT : 0U);
  if (events != 0) check(sd_event_source_set_io_events(source_, events));
  check(sd_event_source_set_enabled(source_, events != 0 ? SD_EVENT_ON : SD_EVENT_OFF));
}

Timer::Timer(EventLoop& event_loop, Callback callback)
    : EventSource(event_loop, std::move(callback)) {
  constexpr uint64_t kAccuracyMicroseconds = 1;
  const auto on_time = [](sd_event_source*, uint64_t, void* self) { return dispatch(self); };
  check(sd_event_add_time(loop(), &source_, CLOCK_MONOTONIC, UINT64_MAX, kAccuracyMicroseconds,
                          on_time, static_cast<EventSource*>(this)));
  check(sd_event_source_set_enabled(source_, SD_EVENT_OFF));
}

void Timer::fire_by(Instant time) {
  const uint64_t wanted = microseconds_in(time.time_since_epoch());
  uint64_t set = 0;
  check(sd_event_source_get_time(source_, &set));
  if (sd_event_source_get_enabled(source_, nullptr) > 0 && set <= wanted) return;
  check(sd_event_source_set_time(source_, wanted));
  check(sd_event_source_set_enabled(source_, SD_EVENT_ONESHOT));
}

SignalWatch::SignalWatch(EventLoop& event_loop, int number, Callback callback)
    : EventSource(event_loop, std::move(callback)) {
  const auto on_signal = [](sd_event_source*, const signalfd_siginfo*, void* self) {
    return dispatch(self);
  };
  check(sd_event_add_signal(loop(), &source_, number, on_signal, static_cast<EventSource*>(this)));
}

}  // namespace warpseal::control
