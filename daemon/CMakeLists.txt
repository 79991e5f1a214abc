foreach(folder gateway control monitoring host)
  add_subdirectory(${folder})
  compile_together(warpseal_daemon_${folder})
  compile_quickly(warpseal_daemon_${folder})
endforeach()

add_executable(warpseald background_log.cpp main.cpp service.cpp wiping_free.cpp)
target_link_libraries(warpseald PRIVATE warpseal_daemon_control warpseal_daemon_host
                      warpseal_daemon_monitoring CLI11::CLI11)
compile_together(warpseald)
