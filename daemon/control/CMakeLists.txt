add_library(warpseal_daemon_control client.cpp connections.cpp event_loop.cpp fields.cpp
            frame_filter.cpp frame_summary.cpp listener.cpp messages.cpp operations.cpp
            route_operations.cpp server.cpp status.cpp trace_service.cpp)
target_link_libraries(warpseal_daemon_control
                      PUBLIC warpseal_daemon_gateway nlohmann_json::nlohmann_json
                      PRIVATE PkgConfig::LIBPCAP PkgConfig::LIBSYSTEMD)
target_compile_definitions(warpseal_daemon_control PUBLIC WARPSEAL_VERSION="${PROJECT_VERSION}")
