# The parts of llama.cpp that the back end is tested and timed in. ggml is built as for a release on
# this processor. The code around it, which runs alike with either back end, is built to be ready soon.
cmake_minimum_required(VERSION 3.22...3.31)
project(host LANGUAGES C CXX)

set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(BUILD_SHARED_LIBS ON)
foreach(option GGML_NATIVE GGML_LLAMAFILE LLAMA_BUILD_COMMON LLAMA_BUILD_TOOLS LLAMA_BUILD_SERVER)
  set(${option} ON CACHE BOOL "")
endforeach()
foreach(option GGML_CCACHE LLAMA_BUILD_UI LLAMA_USE_PREBUILT_UI LLAMA_OPENSSL)
  set(${option} OFF CACHE BOOL "")
endforeach()

add_subdirectory(${LLAMA_CPP}/ggml ggml)

set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG")
include_directories(${LLAMA_CPP})
add_subdirectory(${LLAMA_CPP} llama EXCLUDE_FROM_ALL)
target_compile_options(llama PRIVATE -O1)
target_compile_options(llama-bench-impl PRIVATE -O1)
set_target_properties(llama PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# These reuse names that other files have.
foreach(file llama-kv-cache-dsv4 models/gemma4)
  set_source_files_properties(${LLAMA_CPP}/src/${file}.cpp TARGET_DIRECTORY llama
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endforeach()

add_executable(test-backend-ops ${LLAMA_CPP}/tests/test-backend-ops.cpp)
target_compile_features(test-backend-ops PRIVATE cxx_std_17)
target_compile_options(test-backend-ops PRIVATE -O1)
target_link_libraries(test-backend-ops PRIVATE ggml)

foreach(program graphs logits score sessions)
  add_executable(${program} ${program}.cpp)
  target_compile_features(${program} PRIVATE cxx_std_17)
  target_link_libraries(${program} PRIVATE llama)
endforeach()

add_custom_target(tools ALL DEPENDS llama-bench llama-quantize llama-server)

# Preloaded, it makes the host seem to be of another revision.
file(CONFIGURE OUTPUT other.c CONTENT [[const char* ggml_commit(void) { return "other"; }]])
add_library(other-revision MODULE ${PROJECT_BINARY_DIR}/other.c)
