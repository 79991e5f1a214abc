#include "pipeline/control/state_writer.h"

#include <fmt/format.h>
#include <pthread.h>

#include <condition_variable>
#include <utility>

#include "common/limits.h"
#include "common/text.h"
#include "common/time.h"

namespace warpseal {
namespace {

constexpr std::chrono::seconds kRetryInterval{1};

}  // namespace

struct StateWriter::Work {
  Work(const std::filesystem::path& folder, std::shared_ptr<Doorbell> doorbell)
      : store(folder),
        bell(std::move(doorbell)),
        stalled(fmt::format("the disk of the state folder {} has not answered for {} s",
                            printable(folder.string()), limits::kStateSaveTime.count())) {}

  // The mutex is held for these two.
  Instant deadline() const { return busy_since.value_or(Clock::now()) + limits::kStateSaveTime; }
  bool is_stalled() const { return Clock::now() >= deadline(); }

  StateStore store;  // these two are the thread's
  State whole;
  const std::shared_ptr<Doorbell> bell;
  const std::string stalled;

  std::mutex mutex;
  std::condition_variable changed;
  State changes;
  std::optional<State> final_state;
  SaveId submitted = 0;
  SaveId attempted = 0;
  SaveId saved = 0;
  std::optional<Instant> busy_since;
  std::optional<std::string> failure;  // of the last attempt
  bool should_stop = false;
};

StateWriter::StateWriter(const std::filesystem::path& folder, State& state,
                         std::shared_ptr<Doorbell> bell)
    : work_(std::make_shared<Work>(folder, std::move(bell))) {
  work_->whole = state = work_->store.load();
  thread_ = std::thread([work = work_] { run(*work); });
}

StateWriter::~StateWriter() {
  std::unique_lock lock(work_->mutex);
  work_->should_stop = true;
  work_->changed.notify_all();
  const bool is_idle =
      work_->changed.wait_until(lock, work_->deadline(), [this] { return !work_->busy_since; });
  lock.unlock();
  is_idle ? thread_.join() : thread_.detach();
}

// With nothing to save, it still checks each second that the folder is the one that it has locked.
void StateWriter::run(Work& work) {
  pthread_setname_np(pthread_self(), "state");
  std::unique_lock lock(work.mutex);
  for (bool is_final = false; !is_final;) {
    work.changed.wait_for(lock, kRetryInterval,
                          [&] { return work.should_stop || work.attempted != work.submitted; });
    if (work.should_stop) return;
    const SaveId save = work.submitted;
    const State changes = std::exchange(work.changes, {});
    is_final = work.final_state.has_value();
    if (work.final_state) std::swap(work.whole, *work.final_state);
    work.busy_since = Clock::now();
    lock.unlock();

    std::optional<std::string> failure;
    try {
      is_final ? work.store.save(work.whole) : work.store.update(work.whole, changes);
    } catch (const std::exception& error) {
      failure = error.what();
    }

    lock.lock();
    if (save != work.attempted || failure != work.failure) work.bell->ring();
    work.attempted = save;
    if (!failure) work.saved = save;
    work.failure = std::move(failure);
    work.busy_since.reset();
    work.changed.notify_all();
  }
}

StateWriter::SaveId StateWriter::submit(State changes) {
  const std::lock_guard lock(work_->mutex);
  work_->changes.empty() ? void(work_->changes = std::move(changes))
                         : work_->changes.raise_to(changes);
  work_->changed.notify_all();
  return ++work_->submitted;
}

StateWriter::SaveId StateWriter::submit_final(State whole) {
  const std::lock_guard lock(work_->mutex);
  work_->final_state = std::move(whole);
  work_->changed.notify_all();
  return ++work_->submitted;
}

StateWriter::SaveId StateWriter::saved() const {
  const std::lock_guard lock(work_->mutex);
  return work_->saved;
}

bool StateWriter::has_ended(SaveId save) const {
  const std::lock_guard lock(work_->mutex);
  return work_->attempted >= save || work_->is_stalled();
}

void StateWriter::wait(SaveId save) const {
  std::unique_lock lock(work_->mutex);
  while (work_->attempted < save) {
    if (work_->is_stalled()) throw std::runtime_error(work_->stalled);
    work_->changed.wait_until(lock, work_->deadline());
  }
  if (work_->saved < save) throw std::runtime_error(work_->failure.value_or(""));
}

std::optional<std::string> StateWriter::trouble() const {
  const std::lock_guard lock(work_->mutex);
  return work_->is_stalled() ? work_->stalled : work_->failure;
}

}  // namespace warpseal
