add_library(warpseal_io dma_memory.cpp eal.cpp fanout.cpp packet_pool.cpp port.cpp)
target_link_libraries(warpseal_io PUBLIC warpseal_net dpdk spdlog::spdlog)
compile_together(warpseal_io)
