find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(ZLIB REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(IPSEC_MB_LIBRARY IPSec_MB REQUIRED)
find_library(CRYPTOPP_LIBRARY cryptopp REQUIRED)  # a peer in tests and benchmarks only
# prometheus-cpp's own CMake package would demand the push client and libcurl as well.
find_library(PROMETHEUS_CORE_LIBRARY prometheus-cpp-core REQUIRED)
find_library(CIVETWEB_LIBRARY civetweb REQUIRED)  # the benchmark's HTTP client
pkg_check_modules(LIBMICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.74)
pkg_check_modules(LIBSYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(LIBCONFIG REQUIRED IMPORTED_TARGET libconfig++)
pkg_check_modules(LIBMNL REQUIRED IMPORTED_TARGET libmnl)
pkg_check_modules(LIBPCAP REQUIRED IMPORTED_TARGET libpcap>=1.10)
pkg_check_modules(LIBXDP REQUIRED IMPORTED_TARGET libxdp libbpf)
pkg_check_modules(DPDK REQUIRED IMPORTED_TARGET libdpdk>=22.11)

# Drivers register themselves when loaded, so the linker sees no use of them. These are linked so
# that virtual ports work without DPDK's plugin folder; NIC drivers still come from that folder.
set(dpdk_drivers bus_pci bus_vdev mempool_ring mempool_stack
                 net_af_packet net_af_xdp net_bond net_memif net_null net_pcap net_ring net_tap)
list(TRANSFORM dpdk_drivers PREPEND "-lrte_")
list(JOIN dpdk_drivers "," dpdk_drivers)
add_library(dpdk INTERFACE)
target_link_libraries(dpdk INTERFACE PkgConfig::DPDK
                      "-Wl,--push-state,--no-as-needed,${dpdk_drivers},--pop-state")
target_compile_definitions(dpdk INTERFACE ALLOW_EXPERIMENTAL_API)
