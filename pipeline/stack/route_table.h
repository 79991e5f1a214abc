// The routes that change one at a time: those into tunnels, and those learnt from Linux.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "pipeline/stack/link.h"

namespace warpseal {

// One way to a destination: into a tunnel, or to a router on a link.
struct Path {
  std::optional<uint64_t> tunnel = {};  // its identity
  Neighbour router = {};
  uint16_t weight = 1;

  bool operator==(const Path&) const = default;
};

// Either all paths lead into tunnels, or none does. A unicast route without paths does not count.
struct Paths {
  bool is_void() const { return type == RouteType::kUnicast && list.empty(); }
  bool leads_into_tunnels() const { return !list.empty() && list.front().tunnel; }
  bool leads_to_routers() const { return !list.empty() && !list.front().tunnel; }
  bool has_tunnel(uint64_t identity) const {
    return std::ranges::find(list, identity, &Path::tunnel) != list.end();
  }
  bool operator==(const Paths&) const = default;

  RouteType type = RouteType::kUnicast;
  std::vector<Path> list = {};
};

// Weighted rendezvous hashing (Thaler and Ravishankar, 1998): a flow takes the usable path with
// its highest score, so the loss of a path moves only that path's flows.
double score_of(const Path& path, uint64_t flow_hash);

// Paths that routes share, so that one change reaches them all.
class PathList {
 public:
  explicit PathList(Paths paths) { replace(std::move(paths)); }

  const Paths& get() const { return *current_.load(std::memory_order_acquire); }
  // Readers may still be using what it returns.
  std::shared_ptr<const Paths> replace(Paths paths);

 private:
  std::shared_ptr<const Paths> owned_;
  std::atomic<const Paths*> current_{nullptr};
};

// Between equal metrics, the earlier one wins.
enum class RouteSource : uint8_t { kConnected, kFile, kAdded, kLinux };

// One VRF's routes, in a path-compressed binary trie. One thread changes it while lanes read it:
// each change is one store, and what it unlinks is kept until the caller takes the garbage.
// DPDK's FIB reuses memory under its readers, and takes 64 MiB for each VRF.
class RouteTable {
 public:
  struct Rank {
    uint32_t metric;
    RouteSource source;

    auto operator<=>(const Rank&) const = default;
  };
  struct Entry {
    Rank rank() const { return {metric, source}; }
    // The next route to the same prefix.
    const Entry* backup() const { return next.load(std::memory_order_acquire); }

    std::shared_ptr<const PathList> paths;
    std::atomic<Entry*> next{nullptr};
    uint32_t metric;
    RouteSource source;
    mutable uint8_t mark = 0;  // for the writer
  };
  struct Match {
    Prefix to;
    const Entry* best;
  };

  RouteTable() = default;
  ~RouteTable();
  RouteTable(const RouteTable&) = delete;
  RouteTable& operator=(const RouteTable&) = delete;

  // The longest prefix with a route that is not void.
  std::optional<Match> match(const Address& destination) const;
  // The same among the routes whose paths are usable.
  std::optional<Match> match(const Address& destination,
                             const std::function<bool(const Paths&)>& is_usable) const;
  size_t size() const { return size_.load(std::memory_order_relaxed); }

  // The rest is for the writer. A prefix has no host bits.
  const Entry* find(const Prefix& to, Rank rank) const;
  // It replaces the route of the same rank.
  const Entry& put(const Prefix& to, Rank rank, std::shared_ptr<const PathList> paths);
  void erase(const Prefix& to, Rank rank);
  // Calls visit() for each prefix after that one, in order, until it returns false. It must not
  // change the table.
  using Visit = std::function<bool(const Prefix& to, const Entry& first)>;
  void for_each(const std::optional<Prefix>& after, const Visit& visit) const;
  // Null if nothing has changed since the last call.
  std::shared_ptr<const void> take_garbage();

 private:
  template <class IsUsable>
  std::optional<Match> match_if(const Address& destination, const IsUsable& is_usable) const;

  struct Node {
    Prefix prefix;
    std::array<std::atomic<Node*>, 2> children{};
    std::atomic<Entry*> entries{nullptr};  // by rank
  };
  struct Garbage {
    std::vector<std::unique_ptr<Node>> nodes;
    std::vector<std::unique_ptr<Entry>> entries;
  };

  static bool for_each(const Node& node, const std::optional<Prefix>& after, const Visit& visit);
  static void free_below(const Node& node);
  Node& root_for(const Address& address) { return roots_[address.is_ipv6 ? 1 : 0]; }
  const Node& root_for(const Address& address) const { return roots_[address.is_ipv6 ? 1 : 0]; }
  Node& make_node(const Prefix& prefix);
  void erase_below(Node& node, const Prefix& to, Rank rank);
  Garbage& garbage();

  std::array<Node, 2> roots_{Node{kAllIpv4}, Node{kAllIpv6}};
  std::atomic<size_t> size_{0};
  std::shared_ptr<Garbage> garbage_;
};

}  // namespace warpseal
