add_library(warpseal_config encoding.cpp load.cpp network.cpp sa.cpp setting.cpp syntax.cpp tunnels.cpp)
target_link_libraries(warpseal_config PUBLIC warpseal_cipher warpseal_common
                      PRIVATE PkgConfig::LIBCONFIG)
