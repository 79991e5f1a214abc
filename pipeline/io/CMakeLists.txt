add_library(warpseal_io bond.cpp checksum_offload.cpp device.cpp dma_memory.cpp eal.cpp
            esp_rule.cpp fanout.cpp linux_interface.cpp linux_link.cpp memif_burst.cpp
            packet_pool.cpp packet_socket.cpp port.cpp zero_copy_memory.cpp)
target_link_libraries(warpseal_io PUBLIC warpseal_net dpdk spdlog::spdlog PRIVATE PkgConfig::LIBXDP)
compile_together(warpseal_io)
