add_library(warpseal_engine
  engine/cpu/aes_gcm.cpp engine/cpu/batch_runner.cpp engine/cpu/cipher_workers.cpp engine/cpu/key.cpp
  engine/cpu_engine.cpp engine/scheduler.cpp engine/self_test.cpp
  engine/auto/calibration.cpp engine/auto_engine.cpp)
target_link_libraries(warpseal_engine PUBLIC warpseal_cipher warpseal_common
                      PRIVATE ${IPSEC_MB_LIBRARY} OpenSSL::Crypto)

add_library(warpseal_pipeline
  net/fragments.cpp net/host_traffic.cpp net/icmp.cpp net/ip.cpp net/ndp.cpp net/tcp.cpp
  ipsec/replay_window.cpp ipsec/sa.cpp ipsec/tunnel_mode.cpp
  ipsec/epoch_ring.cpp control/key_builder.cpp control/key_workers.cpp control/keyring.cpp ipsec/random.cpp
  control/admission.cpp control/esn_check.cpp control/negotiated_sas.cpp control/reservations.cpp
  control/sad_writer.cpp control/state_store.cpp control/static_sas.cpp control/supervisor.cpp
  io/dma_memory.cpp io/eal.cpp stack/interface.cpp io/packet_pool.cpp io/port.cpp
  stack/fib.cpp
  ipsec/classifier.cpp ipsec/child_sa_map.cpp ipsec/policy_table.cpp ipsec/rule_table.cpp
  ipsec/tunnel_table.cpp
  lane/delivery.cpp lane/discovery.cpp lane/egress.cpp lane/endpoint.cpp lane/esn_search.cpp
  lane/handoff.cpp
  lane/herald.cpp lane/host_relay.cpp lane/inbound.cpp lane/lane.cpp
  lane/lane_thread.cpp lane/neighbours.cpp lane/outbound.cpp
  lane/path_keeper.cpp lane/reassembler.cpp lane/reception.cpp lane/responder.cpp lane/router.cpp
  lane/transmitter.cpp lane/pending_queue.cpp lane/tracer.cpp)
# Packing a packet's few fields into vectors costs more instructions than it saves.
target_compile_options(warpseal_pipeline PRIVATE -fno-tree-vectorize)
target_link_libraries(warpseal_pipeline PUBLIC warpseal_engine dpdk spdlog::spdlog OpenSSL::Crypto
                      PRIVATE nlohmann_json::nlohmann_json)
# What the quick path flattens into itself must not depend on its neighbours in this list.
compile_together(warpseal_pipeline EXCEPT lane/inbound.cpp lane/lane.cpp lane/outbound.cpp)
