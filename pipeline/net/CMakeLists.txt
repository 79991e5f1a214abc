add_library(warpseal_net fragments.cpp host_traffic.cpp icmp.cpp ip.cpp ndp.cpp tcp.cpp)
target_link_libraries(warpseal_net PUBLIC warpseal_common)
compile_together(warpseal_net)
