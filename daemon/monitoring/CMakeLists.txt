add_library(warpseal_daemon_monitoring exporter.cpp gpu_sensors.cpp health.cpp metrics.cpp
            web_server.cpp)
target_link_libraries(warpseal_daemon_monitoring
  PUBLIC warpseal_daemon_gateway ${PROMETHEUS_CORE_LIBRARY}
  PRIVATE PkgConfig::LIBMICROHTTPD ZLIB::ZLIB PkgConfig::LIBSYSTEMD ${CMAKE_DL_LIBS})
