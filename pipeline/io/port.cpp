#include "pipeline/io/port.h"

#include <rte_dev.h>
#include <rte_devargs.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "common/limits.h"
#include "common/text.h"
#include "pipeline/io/fanout.h"
#include "pipeline/io/linux_link.h"
#include "pipeline/io/ring_size.h"

namespace warpseal {
namespace {

// Some drivers name a port differently from its device, so look for both.
uint16_t find_port(const std::string& name) {
  uint16_t id = 0;
  if (rte_eth_dev_get_port_by_name(name.c_str(), &id) == 0) return id;
  RTE_ETH_FOREACH_DEV(id) {
    rte_eth_dev_info info{};
    if (rte_eth_dev_info_get(id, &info) == 0 && info.device != nullptr &&
        name == rte_dev_name(info.device)) {
      return id;
    }
  }
  throw std::runtime_error(fmt::format(
      "DPDK found no port {}; bind a NIC to vfio-pci (dpdk-devbind.py) and install its driver, or "
      "check a virtual device's arguments",
      printable(name)));
}

// These get their queues from the device's arguments, and receive on all of them, polled or not.
bool has_fixed_queues(std::string_view driver) {
  return driver == "net_af_packet" || driver == "net_af_xdp" || driver == "net_pcap";
}

// These carry jumbo frames, but refuse to be told so.
bool has_no_mtu(std::string_view driver) {
  return driver == "net_af_packet" || driver == "net_memif";
}

// Its MTU is that of a Linux interface, which is the operator's to set.
bool borrows_its_link(std::string_view driver) {
  return driver == "net_af_xdp";
}

// No NIC lies behind these, so they take bursts and frames of any size, and have no filter.
bool is_software(std::string_view driver) {
  return driver == "net_af_packet" || driver == "net_memif" || driver == "net_null" ||
         driver == "net_pcap" || driver == "net_ring" || driver == "net_tap";
}

// With all the arguments that DPDK was given, which may be more than the port's settings have.
std::string device_string_of(const rte_eth_dev_info& device) {
  const rte_devargs* given = device.device != nullptr ? rte_dev_devargs(device.device) : nullptr;
  const bool has_arguments = given != nullptr && given->args != nullptr;
  return fmt::format("{},{}", device.driver_name, has_arguments ? given->args : "");
}

// A ring in Linux that fills from the moment DPDK probes the device. Other drivers get their
// queues only in Port::start(), and a file or a DPDK ring holds input that was meant for us.
struct EarlyRing {
  size_t max_frames;                  // of each queue
  std::chrono::milliseconds delay{};  // until the driver can see a frame that has arrived
};

std::optional<EarlyRing> early_ring_of(const rte_eth_dev_info& device) {
  const std::string_view driver = device.driver_name;
  const std::string arguments = device_string_of(device);
  // It makes its ring before it binds the socket, so the ring has frames of every interface.
  if (driver == "net_af_packet") {
    return EarlyRing{std::stoul(argument_of(arguments, "framecnt").value_or("512"))};
  }
  // libpcap's ring has 2 MiB. Linux hands over a block that is not full within two turns of a
  // timer of 8 ms, rounded up to jiffies.
  if (driver == "net_pcap" &&
      std::ranges::any_of(linux_interfaces_of(arguments), &InterfaceUse::receives)) {
    return EarlyRing{(2 << 20) / RTE_ETHER_MIN_LEN, std::chrono::milliseconds(50)};
  }
  return std::nullopt;
}

constexpr std::array kFatalEvents{RTE_ETH_EVENT_INTR_RESET, RTE_ETH_EVENT_INTR_RMV};

}  // namespace

Port::Port(const PortSettings& settings, size_t lanes)
    : name_(settings.device.substr(0, settings.device.find(','))),
      id_(find_port(name_)),
      configured_mtu_(settings.mtu),
      mtu_(settings.mtu) {
  check(rte_eth_dev_info_get(id_, &device_), "cannot read its properties");
  const bool is_af_packet = std::string_view(device_.driver_name) == "net_af_packet";
  if (is_af_packet && linux_reassembles_fragments()) {
    throw std::runtime_error(fmt::format(
        "port {}: Linux reassembles IPv4 fragments for a packet socket of this process "
        "(PACKET_FANOUT_FLAG_DEFRAG), which can mix the two ports' traffic; use net_pcap instead",
        printable(name_)));
  }
  is_software_ = is_software(device_.driver_name);
  const std::string device = device_string_of(device_);
  is_memif_ = std::string_view(device_.driver_name) == "net_memif";
  is_zero_copy_ = asks_for_zero_copy(device) && !is_memif_server(device);
  if (asks_for_zero_copy(device) && !is_zero_copy_) {
    spdlog::warn("port {}: a memif server always copies; zero-copy=yes needs role=client",
                 printable(name_));
  }
  if (!linux_interfaces_of(device).empty()) {
    linux_ = std::make_unique<LinuxLink>(device, is_af_packet, settings.tag_bytes);
  }
  const size_t wanted = settings.queues.value_or(lanes);
  receive_queues_ = has_fixed_queues(device_.driver_name)
                        ? device_.max_rx_queues
                        : std::min<size_t>(wanted, device_.max_rx_queues);
  transmit_queues_ = std::min<size_t>(wanted, device_.max_tx_queues);
  if (receive_queues_ == 0 || transmit_queues_ == 0) {
    check(-ENOTSUP, "it must both receive and transmit");
  }
  if (transmit_queues_ < lanes) turns_ = std::vector<Turn>(transmit_queues_);

  rte_eth_conf conf{};
  conf.rxmode.mtu = has_no_mtu(device_.driver_name) ? RTE_ETHER_MTU : mtu();
  conf.intr_conf.rmv = (*device_.dev_flags & RTE_ETH_DEV_INTR_RMV) != 0 ? 1 : 0;
  conf.txmode.offloads = device_.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
  const uint64_t hashed = device_.flow_type_rss_offloads &
                          (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_ESP);
  if (receive_queues_ > 1 && hashed != 0) {
    conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    conf.rx_adv_conf.rss_conf.rss_hf = hashed;
  }
  check(rte_eth_dev_configure(id_, receive_queues_, transmit_queues_, &conf),
        fmt::format("cannot set {} queues and MTU {}", receive_queues_, mtu()));
  // Some drivers heed only this call, and others only the configuration.
  if (conf.rxmode.mtu != RTE_ETHER_MTU && !borrows_its_link(device_.driver_name)) {
    const int status = rte_eth_dev_set_mtu(id_, mtu());
    if (status != -ENOTSUP) check(status, fmt::format("cannot set MTU {}", mtu()));
  }
  size_rings(settings.descriptors);
  rte_ether_addr address{};
  check(rte_eth_macaddr_get(id_, &address), "cannot read its MAC address");
  mac_ = load_native<Mac>(address.addr_bytes);
}

void Port::size_rings(std::optional<uint16_t> descriptors) {
  const rte_eth_desc_lim& limit = device_.rx_desc_lim;
  const uint16_t most = limit.nb_max != 0 ? limit.nb_max : UINT16_MAX;
  if (is_zero_copy_) {
    // Both rings hold buffers of the pool. The driver has checked the argument.
    const auto log2 = std::stoul(argument_of(device_string_of(device_), "rsize").value_or("10"));
    receive_descriptors_ = transmit_descriptors_ = 1U << log2;
  } else if (descriptors) {
    if (*descriptors < limit.nb_min || *descriptors > most) {
      throw std::runtime_error(fmt::format(
          "port {}: {} takes {} to {} descriptors, not {}; change descriptors, or leave it out",
          printable(name_), device_.driver_name, limit.nb_min, most, *descriptors));
    }
    receive_descriptors_ = *descriptors;
  } else if (is_nic()) {
    // Most links come up only after the port has started.
    rte_eth_link link{};
    const bool is_known = rte_eth_link_get_nowait(id_, &link) == 0 &&
                          link.link_status == RTE_ETH_LINK_UP && link.link_speed != 0 &&
                          link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
    receive_descriptors_ =
        default_descriptors(is_known ? link.link_speed : top_speed_mbps(device_.speed_capa), most);
    has_default_rings_ = true;
  }
  check(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receive_descriptors_, &transmit_descriptors_),
        "cannot size its rings");
}

bool Port::can_halve_rings() const {
  return has_default_rings_ &&
         receive_descriptors_ / 2 >= std::max(limits::kDescriptors, device_.rx_desc_lim.nb_min);
}

Port::~Port() {
  for (const auto event : kFatalEvents) {
    while (rte_eth_dev_callback_unregister(id_, event, note_lost, this) == -EAGAIN) {
    }
  }
  if (rte_eth_dev_stop(id_) == 0) rte_eth_dev_close(id_);
}

void Port::start(const PacketPool& pool, RxMode mode) {
  if (is_zero_copy_ && !pool.is_shared()) check(-ENOTSUP, "this program cannot use zero-copy=yes");
  if (is_nic() && pool.is_shared()) {
    throw std::runtime_error(fmt::format(
        "port {}: a NIC cannot be used together with zero-copy memif; remove zero-copy=yes",
        printable(name_)));
  }
  const auto node = static_cast<unsigned>(socket());
  for (uint16_t queue = 0; queue < receive_queues_; ++queue) {
    check(rte_eth_rx_queue_setup(id_, queue, receive_descriptors_, node, nullptr, pool.get()),
          "cannot set up a receive queue");
  }
  for (uint16_t queue = 0; queue < transmit_queues_; ++queue) {
    check(rte_eth_tx_queue_setup(id_, queue, transmit_descriptors_, node, nullptr),
          "cannot set up a transmit queue");
  }
  if ((device_.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) != 0) {
    fast_free_pool_ = pool.get();
  }
  for (const auto event : kFatalEvents) {
    check(rte_eth_dev_callback_register(id_, event, note_lost, this), "cannot watch it");
  }
  const int status = rte_eth_dev_start(id_);
  if (status < 0 && is_memif_ && !is_memif_server(device_string_of(device_))) {
    throw std::runtime_error(fmt::format(
        "port {}: cannot start: a memif client needs its server to run first, with the same socket",
        printable(name_)));
  }
  check(status, "cannot start");
  if (std::string_view(device_.driver_name) == "net_tap") tap_ = find_tap(device_.if_index);
  discard_early_frames(pool);
  widen_rx_mode(mode);
}

// A queue never runs empty in a flood, and a call that returns nothing may have skipped a frame.
// But each call takes the oldest frame, if there is one, so a call for each place is enough.
void Port::discard_early_frames(const PacketPool& pool) {
  const std::optional<EarlyRing> ring = early_ring_of(device_);
  if (!ring) return;
  // Without a buffer, a call would leave the frame where it is.
  rte_mbuf* packet = pool.allocate(0);
  if (packet == nullptr) check(-ENOBUFS, "cannot discard the frames from before its start");
  rte_pktmbuf_free(packet);
  std::this_thread::sleep_for(ring->delay);
  for (uint16_t queue = 0; queue < receive_queues_; ++queue) {
    for (size_t place = 0; place < ring->max_frames; ++place) {
      if (rte_eth_rx_burst(id_, queue, &packet, 1) != 0) rte_pktmbuf_free(packet);
    }
  }
  check(rte_eth_stats_reset(id_), "cannot reset its counters");
  if (linux_ != nullptr) linux_->reset_missed();
}

void Port::finish_offloads(Burst frames) const {
  linux_->finish_offloads(frames);
}

// The driver frees without looking at an mbuf, which by then has left the cache. Here it is about
// to read each one anyway. The burst ends early if there is no buffer for a copy.
Burst Port::fit_for_fast_free(Burst packets) const {
  rte_mempool* const pool = fast_free_pool_;
  for (rte_mbuf*& packet : packets) {
    if (usually(packet->pool == pool && rte_mbuf_refcnt_read(packet) == 1 && packet->nb_segs == 1 &&
                RTE_MBUF_DIRECT(packet))) {
      continue;
    }
    // The pool's buffers hold any frame that can_send() allows.
    rte_mbuf* copy = rte_pktmbuf_copy(packet, pool, 0, UINT32_MAX);
    if (copy == nullptr) return packets.first(&packet - packets.data());
    rte_pktmbuf_free(std::exchange(packet, copy));
  }
  return packets;
}

Port::Rule Port::add_rule(const EspRule& rule) {
  const std::lock_guard lock(device_mutex_);
  return {create_esp_rule(id_, rule), RuleRemover{this}};
}

void Port::RuleRemover::operator()(rte_flow* flow) const {
  const std::lock_guard lock(port->device_mutex_);
  rte_flow_error error{};
  if (rte_flow_destroy(port->id_, flow, &error) == 0 || port->is_lost()) return;
  spdlog::warn("port {}: cannot remove a steering rule: {}", printable(port->name_),
               printable(error.message != nullptr ? error.message : rte_strerror(rte_errno)));
}

LinkState Port::read_link() {
  if (is_lost_) return {LinkState::kRemoved};
  if (linux_ != nullptr) return linux_->read();
  // net_tap itself reports a device that has moved to another network namespace as down.
  if (tap_) return {status_of_tap(*tap_)};
  const std::lock_guard lock(device_mutex_);
  if (rte_eth_dev_is_removed(id_) != 0) return {LinkState::kRemoved};
  rte_eth_link link{};
  // A driver that does not tell must not stop the traffic.
  const bool is_down =
      rte_eth_link_get_nowait(id_, &link) == 0 && link.link_status == RTE_ETH_LINK_DOWN;
  return {is_down ? LinkState::kNoCarrier : LinkState::kUp};
}

void Port::discard_stalled_frames() {
  if (linux_ == nullptr) return;
  const std::lock_guard lock(device_mutex_);
  linux_->discard_stalled_frames(is_link_up());
}

int Port::note_lost(uint16_t /*id*/, rte_eth_event_type /*event*/, void* port, void* /*detail*/) {
  static_cast<Port*>(port)->is_lost_ = true;
  return 0;
}

void Port::widen_rx_mode(RxMode mode) {
  if (mode == RxMode::kOwn) return;
  const int status = mode == RxMode::kPromiscuous ? rte_eth_promiscuous_enable(id_)
                                                  : rte_eth_allmulticast_enable(id_);
  if (status != -ENOTSUP) return check(status, "cannot receive frames for other addresses");
  if (is_software_) return;
  spdlog::warn("port {} cannot be told to receive {}, and may miss them", printable(name_),
               mode == RxMode::kPromiscuous ? "frames for other hosts" : "multicasts");
}

size_t Port::buffers_needed() const {
  return size_t{receive_queues_} * receive_descriptors_ +
         size_t{transmit_queues_} * transmit_descriptors_;
}

std::string Port::description() const {
  std::string rings = is_zero_copy_ ? ", zero-copy" : "";
  if (is_zero_copy_ || !is_software_) {
    rings += fmt::format(", {} descriptors per receive queue", receive_descriptors_);
  }
  return fmt::format("{} ({}), {}, MTU {}, {} receive and {} transmit queues{}", printable(name_),
                     device_.driver_name, to_string(mac_), mtu(), receive_queues_, transmit_queues_,
                     rings);
}

Port::Losses Port::losses() const {
  const std::lock_guard lock(device_mutex_);
  rte_eth_stats stats{};
  // Software drivers also count as errors the frames that they refuse, or send later.
  if (rte_eth_stats_get(id_, &stats) == 0) {
    losses_ = {stats.imissed, stats.ierrors, is_nic() ? stats.oerrors : 0};
  }
  if (linux_ == nullptr) return losses_;
  return {losses_.missed + linux_->missed(), losses_.damaged, linux_->unsent()};
}

uint64_t Port::oversized_frames() const {
  return linux_ != nullptr ? linux_->oversized_frames() : 0;
}

std::optional<double> Port::link_gbps() const {
  rte_eth_link link{};
  const bool is_known = rte_eth_link_get_nowait(id_, &link) == 0 && link.link_speed != 0 &&
                        link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
  return is_known ? std::optional(link.link_speed / 1e3) : std::nullopt;
}

void Port::check(int status, std::string_view action) const {
  check_dpdk(status, fmt::format("port {}: {}", printable(name_), action));
}

}  // namespace warpseal
