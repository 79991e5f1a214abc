add_library(warpseal_control admission.cpp esn_check.cpp key_builder.cpp key_workers.cpp
  keyring.cpp negotiated_sas.cpp reservations.cpp sad_writer.cpp state_store.cpp state_writer.cpp
  static_sas.cpp tunnel_reports.cpp supervisor.cpp)
target_link_libraries(warpseal_control PUBLIC warpseal_ipsec warpseal_engine spdlog::spdlog
                      PRIVATE nlohmann_json::nlohmann_json)
compile_together(warpseal_control)
