add_library(warpseal_gateway gateway.cpp setup.cpp tunnel_specs.cpp)
target_link_libraries(warpseal_gateway PUBLIC warpseal_config warpseal_gpu warpseal_pipeline)

add_library(warpseal_metrics metrics.cpp)
target_link_libraries(warpseal_metrics PUBLIC warpseal_gateway ${PROMETHEUS_CORE_LIBRARY})

add_executable(warpseald main.cpp)
target_link_libraries(warpseald PRIVATE warpseal_metrics ${PROMETHEUS_PULL_LIBRARY} CLI11::CLI11)
target_compile_definitions(warpseald PRIVATE WARPSEAL_VERSION="${PROJECT_VERSION}")
