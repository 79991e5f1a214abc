add_library(warpseal_daemon_gateway gateway.cpp network.cpp packet_memory.cpp port_setup.cpp
            reloader.cpp rib.cpp setup.cpp spi_steering.cpp tunnel_specs.cpp)
target_link_libraries(warpseal_daemon_gateway PUBLIC warpseal_config warpseal_gpu warpseal_lane
                      warpseal_control)
