add_library(warpseal_ipsec child_sa_map.cpp epoch_ring.cpp esp_input.cpp esp_output.cpp
  events.cpp flow.cpp grant.cpp random.cpp replay_window.cpp rule_table.cpp sa.cpp spd.cpp
  tunnel_table.cpp)
target_link_libraries(warpseal_ipsec PUBLIC warpseal_net warpseal_cipher dpdk OpenSSL::Crypto)
compile_together(warpseal_ipsec)
