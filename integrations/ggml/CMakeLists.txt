# The back end uses ggml's private headers, so it serves only the build that it was made for.
set(tree ${PIPPIN_LLAMA_CPP_SOURCE})
set(built ${PIPPIN_LLAMA_CPP_BUILD})
if(NOT built)
  set(built ${tree}/build)
endif()
set(library ${built}/bin/libggml-base.so)
if(NOT EXISTS ${tree}/ggml/src/ggml-backend-impl.h)
  message(FATAL_ERROR "PIPPIN_LLAMA_CPP_SOURCE is ${tree}, which is not a llama.cpp tree")
elseif(NOT EXISTS ${library})
  message(FATAL_ERROR "There is no ${library}. Build llama.cpp with shared libraries first, "
    "and give its build folder as PIPPIN_LLAMA_CPP_BUILD")
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library})
set(probe ${CMAKE_CURRENT_BINARY_DIR}/revision.cpp)
file(WRITE ${probe} [[
  #include <cstdio>
  extern "C" const char *ggml_version(), *ggml_commit();
  int main() { std::printf("%s (%s)", ggml_version(), ggml_commit()); }
]])
try_run(status compiled ${CMAKE_CURRENT_BINARY_DIR} ${probe} LINK_LIBRARIES ${library}
  RUN_OUTPUT_VARIABLE revision)
if(NOT compiled OR NOT status EQUAL 0)
  message(FATAL_ERROR "${library} does not tell its revision")
endif()

add_library(pippin_ggml MODULE backend.cpp buffers.cpp mirror.cpp runner.cpp)
target_include_directories(pippin_ggml SYSTEM PRIVATE ${tree}/ggml/include ${tree}/ggml/src)
target_link_libraries(pippin_ggml PRIVATE pippin_core ${library})
set_source_files_properties(backend.cpp PROPERTIES
  COMPILE_DEFINITIONS "PIPPIN_GGML_REVISION=\"${revision}\"")
target_link_options(pippin_ggml PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  # ggml may close it while Pippin's threads are alive.
  LINKER:-z,nodelete)
set_target_properties(pippin_ggml PROPERTIES
  OUTPUT_NAME ggml-pippin
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
