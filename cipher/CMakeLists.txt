add_library(warpseal_cipher aes_key.cpp gcm_key.cpp suite.cpp)
