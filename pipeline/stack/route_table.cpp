#include "pipeline/stack/route_table.h"

#include <bit>
#include <cmath>
#include <utility>

#include "common/hash.h"

namespace warpseal {
namespace {

// The bit after the prefix, or 0 after the last.
size_t branch_of(const Address& address, const Prefix& prefix) {
  const unsigned at = prefix.length;
  return at == 128 ? 0 : (at < 64 ? address.high : address.low) >> (63 - at % 64) & 1;
}

Prefix common_prefix(const Prefix& one, const Prefix& other) {
  const uint64_t high = one.address.high ^ other.address.high;
  const int same = high != 0 ? std::countl_zero(high)
                             : 64 + std::countl_zero(one.address.low ^ other.address.low);
  const auto length = static_cast<uint8_t>(std::min<int>({same, one.length, other.length}));
  return Prefix{one.address, length}.network();
}

// The finaliser of SplitMix64.
}  // namespace

double score_of(const Path& path, uint64_t flow_hash) {
  const uint64_t name = path.tunnel.value_or(path.router.address.hash() + path.router.link);
  const uint64_t bits = mix_bits(mix_bits(name + 1) ^ flow_hash) >> 12;
  return path.weight / -std::log((static_cast<double>(bits) + 0.5) * 0x1p-52);
}

std::shared_ptr<const Paths> PathList::replace(Paths paths) {
  auto earlier = std::exchange(owned_, std::make_shared<const Paths>(std::move(paths)));
  current_.store(owned_.get(), std::memory_order_release);
  return earlier;
}

RouteTable::~RouteTable() {
  for (const Node& root : roots_) free_below(root);
}

// The trie is at most 129 nodes deep, which bounds this file's recursion.
// NOLINTBEGIN(misc-no-recursion)
void RouteTable::free_below(const Node& node) {
  for (const Entry* entry = node.entries; entry != nullptr;) {
    delete std::exchange(entry, entry->backup());
  }
  for (const Node* child : node.children) {
    if (child != nullptr) free_below(*child);
    delete child;
  }
}

template <class IsUsable>
std::optional<RouteTable::Match> RouteTable::match_if(const Address& destination,
                                                      const IsUsable& is_usable) const {
  std::optional<Match> found;
  for (const Node* node = &root_for(destination);
       node != nullptr && node->prefix.contains(destination);
       node =
           node->children[branch_of(destination, node->prefix)].load(std::memory_order_acquire)) {
    const Entry* entry = node->entries.load(std::memory_order_acquire);
    while (entry != nullptr && !is_usable(entry->paths->get())) entry = entry->backup();
    if (entry != nullptr) found = {node->prefix, entry};
  }
  return found;
}

std::optional<RouteTable::Match> RouteTable::match(const Address& destination) const {
  return match_if(destination, [](const Paths& paths) { return !paths.is_void(); });
}

std::optional<RouteTable::Match> RouteTable::match(
    const Address& destination, const std::function<bool(const Paths&)>& is_usable) const {
  return match_if(destination, is_usable);
}

const RouteTable::Entry* RouteTable::find(const Prefix& to, Rank rank) const {
  const Node* node = &root_for(to.address);
  while (node != nullptr && node->prefix.length < to.length) {
    node = node->children[branch_of(to.address, node->prefix)];
  }
  if (node == nullptr || node->prefix != to) return nullptr;
  const Entry* entry = node->entries;
  while (entry != nullptr && entry->rank() != rank) entry = entry->backup();
  return entry;
}

RouteTable::Node& RouteTable::make_node(const Prefix& prefix) {
  Node* node = &root_for(prefix.address);
  while (node->prefix != prefix) {
    std::atomic<Node*>& link = node->children[branch_of(prefix.address, node->prefix)];
    Node* const child = node = link;
    if (child != nullptr && child->prefix.contains(prefix)) continue;
    node = new Node{child == nullptr ? prefix : common_prefix(prefix, child->prefix)};
    if (child != nullptr) node->children[branch_of(child->prefix.address, node->prefix)] = child;
    link = node;
  }
  return *node;
}

const RouteTable::Entry& RouteTable::put(const Prefix& to, Rank rank,
                                         std::shared_ptr<const PathList> paths) {
  Garbage& unlinked = garbage();
  std::atomic<Entry*>* link = &make_node(to).entries;
  Entry* after = *link;
  for (; after != nullptr && after->rank() < rank; after = *link) link = &after->next;
  if (after != nullptr && after->rank() == rank) {
    after = unlinked.entries.emplace_back(after)->next;
  } else {
    ++size_;
  }
  return *(*link = new Entry{std::move(paths), after, rank.metric, rank.source});
}

void RouteTable::erase(const Prefix& to, Rank rank) {
  if (find(to, rank) != nullptr) erase_below(root_for(to.address), to, rank);
}

void RouteTable::erase_below(Node& node, const Prefix& to, Rank rank) {
  if (node.prefix == to) {
    std::atomic<Entry*>* link = &node.entries;
    while (link->load()->rank() != rank) link = &link->load()->next;
    *link = garbage().entries.emplace_back(link->load())->next.load();
    --size_;
    return;
  }
  std::atomic<Node*>& link = node.children[branch_of(to.address, node.prefix)];
  Node* const child = link;
  erase_below(*child, to, rank);
  Node* const left = child->children[0];
  Node* const right = child->children[1];
  if (child->entries != nullptr || (left != nullptr && right != nullptr)) return;
  link = left != nullptr ? left : right;
  garbage().nodes.emplace_back(child);
}

void RouteTable::for_each(const std::optional<Prefix>& after, const Visit& visit) const {
  if (for_each(roots_[0], after, visit)) for_each(roots_[1], after, visit);
}

bool RouteTable::for_each(const Node& node, const std::optional<Prefix>& after,
                          const Visit& visit) {
  if (after && node.prefix.last() < after->address) return true;
  const Entry* first = node.entries;
  if (first != nullptr && node.prefix > after && !visit(node.prefix, *first)) return false;
  return std::ranges::all_of(node.children, [&](const Node* child) {
    return child == nullptr || for_each(*child, after, visit);
  });
}
// NOLINTEND(misc-no-recursion)

RouteTable::Garbage& RouteTable::garbage() {
  if (garbage_ == nullptr) garbage_ = std::make_shared<Garbage>();
  return *garbage_;
}

std::shared_ptr<const void> RouteTable::take_garbage() {
  return std::exchange(garbage_, nullptr);
}

}  // namespace warpseal
