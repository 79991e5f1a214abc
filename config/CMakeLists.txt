add_library(warpseal_config credentials.cpp devices.cpp encapsulation.cpp encoding.cpp
            hidden_tunnels.cpp ike.cpp key_text.cpp load.cpp policies.cpp ports.cpp restart.cpp
            routes.cpp sa.cpp setting.cpp syntax.cpp topology.cpp tunnel_interfaces.cpp
            tunnels.cpp vrfs.cpp)
target_link_libraries(warpseal_config PUBLIC warpseal_cipher warpseal_common
                      PRIVATE PkgConfig::LIBCONFIG OpenSSL::Crypto)
compile_together(warpseal_config)
