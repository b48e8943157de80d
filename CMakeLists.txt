cmake_minimum_required(VERSION 3.25)
project(fusewright VERSION 0.1.0 LANGUAGES CXX)

option(FUSEWRIGHT_TESTS "Build the C++ tests" OFF)
option(FUSEWRIGHT_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/embed.cmake)

foreach(layer IN LISTS FUSEWRIGHT_LAYERS)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

if(FUSEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
