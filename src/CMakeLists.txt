include(${PROJECT_SOURCE_DIR}/cmake/leaf_kernels.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/parsers.cmake)

# What code that includes Pippin's internal headers is compiled with.
add_library(pippin_internal INTERFACE)
target_include_directories(pippin_internal INTERFACE ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(pippin_internal INTERFACE pippin_flags pippin_dependencies)

# Compiled once, for the shared library, the command, the Python module and the tests.
file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "^cli/|^devices/cpu/simd/")
if(PIPPIN_CPU_TESTS_ONLY)
  # The tests call a few functions of the front ends. The linker drops the rest of those files, and
  # with it their need for all the others.
  set(borrowed api/options.cpp import/layers.cpp import/onnx/quantization_ops.cpp
    import/resampling.cpp import/translation.cpp tools/replay.cpp tools/timing.cpp)
  set_source_files_properties(${borrowed} PROPERTIES
    COMPILE_OPTIONS "-ffunction-sections;-fdata-sections")
  list(FILTER sources EXCLUDE REGEX "^(api|formats|import|tools)/")
  list(APPEND sources ${borrowed})
endif()
add_library(pippin_core OBJECT ${sources})
list(REMOVE_ITEM sources ${parsers})
pippin_join_sources(pippin_core ${sources})
target_link_libraries(pippin_core PUBLIC pippin_internal)
# Parsing these is half of the time that a typical file takes.
target_precompile_headers(pippin_core PRIVATE
  <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory> <mutex> <optional> <set>
  <span> <string> <unordered_map> <variant> <vector> <fmt/core.h>)
set_source_files_properties(base/version.cpp PROPERTIES
  COMPILE_DEFINITIONS PIPPIN_VERSION="${PROJECT_VERSION}")

file(GLOB leaf_kernels CONFIGURE_DEPENDS devices/cpu/simd/*.cpp)
if(leaf_kernels)
  pippin_add_leaf_kernels(pippin_core ${leaf_kernels})
endif()

if(PIPPIN_SANITIZE)
  target_sources(pippin_core PRIVATE ${PROJECT_SOURCE_DIR}/tests/highway_abort.cpp)
endif()

if(PIPPIN_CPU_TESTS_ONLY)
  return()
endif()

file(GLOB page_files CONFIGURE_DEPENDS tools/page/web/*)
set(embed_page ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake)
add_custom_command(OUTPUT blank_page.cpp DEPENDS ${page_files} ${embed_page} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DPAGE=${CMAKE_CURRENT_SOURCE_DIR}/tools/page/web/page.html
    -DOUTPUT=blank_page.cpp -P ${embed_page})
target_sources(pippin_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/blank_page.cpp)

add_library(pippin SHARED)
add_library(pippin::pippin ALIAS pippin)
target_include_directories(pippin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(pippin INTERFACE cxx_std_20)
target_link_libraries(pippin PRIVATE pippin_core)
target_link_options(pippin PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(pippin PROPERTIES
  LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_executable(pippin_cli cli/main.cpp)
target_link_libraries(pippin_cli PRIVATE pippin_core)
set_target_properties(pippin_cli PROPERTIES
  OUTPUT_NAME pippin
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# CLI11 is slow to optimise, and runs once.
target_compile_options(pippin_cli PRIVATE -O1)
