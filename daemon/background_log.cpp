#include "daemon/background_log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <future>

#include "daemon/limited_log.h"

namespace warpseal {

BackgroundLog::BackgroundLog() {
  // The thread inherits the mask, and must not take a signal that is meant for the main loop.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  writer_ = std::make_shared<spdlog::details::thread_pool>(limits::kLogQueueLines, 1);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  const auto queue = std::make_shared<spdlog::async_logger>(
      "warpseald", std::make_shared<spdlog::sinks::stderr_color_sink_mt>(), writer_,
      spdlog::async_overflow_policy::overrun_oldest);
  queue->set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$: %v");
  queue->set_level(spdlog::level::trace);
  // The rate limit comes first, so that a flood cannot push an error out of the queue.
  const auto limited = std::make_shared<LimitedLog>(queue);
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("warpseald", limited));
}

bool BackgroundLog::finish() {
  spdlog::set_level(spdlog::level::off);
  std::packaged_task end([writer = std::move(writer_)]() mutable { writer.reset(); });
  const std::future<void> ended = end.get_future();
  std::thread ender(std::move(end));
  const bool has_ended = ended.wait_for(std::chrono::seconds(1)) == std::future_status::ready;
  has_ended ? ender.join() : ender.detach();
  return has_ended;
}

}  // namespace warpseal
