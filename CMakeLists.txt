cmake_minimum_required(VERSION 3.22...3.31)
project(pippin VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "A neural-network compiler and runtime")

option(PIPPIN_BUILD_TESTS "Build the C++ tests" ${PROJECT_IS_TOP_LEVEL})
option(PIPPIN_BUILD_PYTHON "Build the Python module" OFF)
option(PIPPIN_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src)
if(PIPPIN_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(PIPPIN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/install.cmake)
