foreach(folder net engine ipsec io stack lane control)
  add_subdirectory(${folder})
endforeach()
