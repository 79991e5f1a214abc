#pragma once

#include <atomic>

namespace warpseal {

// Items that have been used since the supervisor last looked, so that it need not visit idle ones.
// An item is in it at most once, so it cannot overflow. One thread adds, and one other drains.
template <class Item>
class alignas(64) ActivityList {
 public:
  // The item's member `activity`.
  struct Link {
    std::atomic<bool> is_listed{false};
    Item* next = nullptr;
  };

  void add(Item& item) {
    Link& link = item.activity;
    if (link.is_listed.exchange(true)) return;
    link.next = first_.load();
    while (!first_.compare_exchange_weak(link.next, &item)) {
    }
  }
  bool empty() const { return first_.load(std::memory_order_relaxed) == nullptr; }

  template <class Take>
  void drain(const Take& take) {
    for (Item* next = empty() ? nullptr : first_.exchange(nullptr); next != nullptr;) {
      Item& item = *next;
      next = item.activity.next;
      item.activity.is_listed.exchange(false);  // and sees what came before the last add()
      take(item);
    }
  }

 private:
  std::atomic<Item*> first_{nullptr};
};

}  // namespace warpseal
