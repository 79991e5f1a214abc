add_library(warpseal_common address.cpp aligned_memory.cpp cores.cpp file.cpp)
target_link_libraries(warpseal_common PUBLIC fmt::fmt Threads::Threads)
