file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  *_test.cpp support/*.cpp)
if(PIPPIN_CPU_TESTS_ONLY)
  list(FILTER sources INCLUDE REGEX "^(base/(half|thread_pool)_test|devices/|support/)")
  list(FILTER sources EXCLUDE REGEX "cuda|gpu")
endif()

add_executable(pippin_tests ${sources})
list(REMOVE_ITEM sources devices/cuda/declarations_test.cpp)  # It has flags of its own.
pippin_join_sources(pippin_tests ${sources})
target_include_directories(pippin_tests PRIVATE .)
target_link_libraries(pippin_tests PRIVATE pippin_core GTest::gmock_main)
set_target_properties(pippin_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The tests' own code takes far longer to optimise than to run.
target_compile_options(pippin_tests PRIVATE -O0)
target_precompile_headers(pippin_tests PRIVATE <gmock/gmock.h> <gtest/gtest.h>
  <algorithm> <cmath> <filesystem> <random> <span> <fmt/core.h>)

add_test(NAME pippin_tests COMMAND pippin_tests)

if(PIPPIN_CPU_TESTS_ONLY)
  return()
endif()

add_subdirectory(fuzz)
add_subdirectory(mock_cuda)
add_dependencies(pippin_tests pippin_mock_cuda)

# Pippin's declarations are held to NVIDIA's headers, where those are installed.
find_path(PIPPIN_CUDA_INCLUDE_DIR cuda.h PATHS /usr/local/cuda/include)
if(PIPPIN_CUDA_INCLUDE_DIR)
  set_source_files_properties(devices/cuda/declarations_test.cpp PROPERTIES
    COMPILE_OPTIONS "-isystem;${PIPPIN_CUDA_INCLUDE_DIR}" SKIP_PRECOMPILE_HEADERS ON)
endif()
