# Sets WARPSEAL_HAVE_CUDA, and enables the language when it is true.
set(WARPSEAL_HAVE_CUDA OFF)
set(WARPSEAL_MIN_DRIVER 0)
if(NOT WARPSEAL_GPU)
  return()
endif()

find_program(WARPSEAL_NVCC nvcc HINTS ${PROJECT_SOURCE_DIR}/.deps/cuda ENV CUDA_HOME
             PATH_SUFFIXES bin PATHS /usr/local/cuda)
if(CMAKE_CUDA_COMPILER)
  set(WARPSEAL_NVCC ${CMAKE_CUDA_COMPILER})
endif()
if(WARPSEAL_NVCC)
  execute_process(COMMAND ${WARPSEAL_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
endif()
if(NOT nvcc_banner MATCHES "release ([0-9.]+)" OR CMAKE_MATCH_1 VERSION_LESS 12)
  message(NOTICE "No nvcc 12 or later: building the CPU engine alone. "
                 "For the GPU engine, run tools/install-cuda.sh and build again.")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${WARPSEAL_NVCC})
endif()
# A100, Ada, Hopper and both kinds of Blackwell as machine code. The PTX of the last serves later
# GPUs, but only under a driver that is as new as the toolkit.
set(architectures 80-real 89-real 90-real 100-real 120)
if(CMAKE_MATCH_1 VERSION_LESS 12.8)
  set(architectures 80-real 89-real 90)
endif()
if(NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPUs to build for")
endif()
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
# CMake 3.25.1, which Debian 12 has, does not know nvcc's flag for that.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall,-Wextra>")

# The static runtime opens the driver only when first called, so programs start without one.
find_library(CUDART_LIBRARY cudart_static HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES}
             ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/lib REQUIRED)
add_library(cudart INTERFACE)
target_include_directories(cudart SYSTEM INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(cudart INTERFACE ${CUDART_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
set(WARPSEAL_HAVE_CUDA ON)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
  set(WARPSEAL_MIN_DRIVER 525)
else()
  set(WARPSEAL_MIN_DRIVER 580)
endif()
