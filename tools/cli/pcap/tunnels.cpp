#include "tools/cli/pcap/tunnels.h"

#include "daemon/gateway/tunnel_specs.h"

namespace warpseal::cli {

Tunnels::Tunnels(const Config& config, Engine& engine, bool encrypts)
    : table_(std::make_shared<TunnelTable>(make_tunnel_specs(config))),
      spd_(config.policies, index_, 1),
      rib_(config.vrfs),
      keyring_(engine, key_slots_filled(config), 1, config.key_workers),
      senders_(index_.size()) {
  for (size_t i = 0; i < index_.size(); ++i) index_.introduce(i, i, 0, nullptr);
  rib_.configure(config.routes, table_);
  std::vector<StaticSa> sas = static_sas_of(config);
  std::erase_if(
      sas, [&](const StaticSa& sa) { return encrypts && sa.direction == Direction::kInbound; });
  std::vector<SaOrder> orders;
  for (const StaticSa& sa : sas) {
    const TunnelSpec& tunnel = index_[sa.tunnel].spec;
    SaOrder& order = orders.emplace_back(
        SaOrder{encrypts ? Direction::kOutbound : Direction::kInbound,
                tunnel.sa_spec(sa.spi, *tunnel.suite, tunnel.esn), tunnel.header(), sa.secrets});
    order.spec.replay_window = 0;  // a capture may show a packet twice, or very late
    if (order.direction != sa.direction) std::swap(order.header.local, order.header.remote);
  }
  sas_ = keyring_.make(orders);
  for (size_t i = 0; i < sas.size(); ++i) {
    if (encrypts) {
      senders_[sas[i].tunnel] = &sas_[i]->outbound();
    } else {
      sas_[i]->inbound().current_tunnel = &index_[sas[i].tunnel];
      receivers_.push_back({&sas_[i]->inbound(), sas[i].direction});
    }
  }
}

}  // namespace warpseal::cli
