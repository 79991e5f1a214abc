add_library(warpseal_daemon_host host_port.cpp link_monitor.cpp netlink.cpp tap.cpp)
target_link_libraries(warpseal_daemon_host PUBLIC warpseal_daemon_gateway PRIVATE PkgConfig::LIBMNL)
