# One program for all of the fuzz targets. It needs PIPPIN_SANITIZE=address, and is built one of two
# ways: on the whole instrumented core, or quickly, on just the parsers and an ordinary build's
# objects for the rest.
set(PIPPIN_FUZZ_BASE "" CACHE PATH "The ordinary build from which pippin_fuzz takes all but the parsers")

include(${PROJECT_SOURCE_DIR}/cmake/parsers.cmake)
list(JOIN parsers "|" any_parser)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/src/)

add_executable(pippin_fuzz EXCLUDE_FROM_ALL targets.cpp)
target_link_options(pippin_fuzz PRIVATE -fsanitize=fuzzer -static-libsan)
set_target_properties(pippin_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The counters cost the tests little, so they share this build. Only the parsers trace comparisons.
set(counters -fsanitize-coverage=inline-8bit-counters,pc-table)
set(comparisons -fsanitize-coverage=trace-cmp)

if(PIPPIN_FUZZ_BASE)
  file(STRINGS ${PIPPIN_FUZZ_BASE}/unfuzzed_objects.txt objects)
  target_sources(pippin_fuzz PRIVATE ${parsers})
  # clang warns of libstdc++ 12's own use of what it has deprecated.
  target_compile_options(pippin_fuzz PRIVATE ${counters} ${comparisons} -Wno-deprecated-declarations)
  target_link_libraries(pippin_fuzz PRIVATE pippin_internal ${objects})
  target_precompile_headers(pippin_fuzz PRIVATE $<TARGET_PROPERTY:pippin_core,PRECOMPILE_HEADERS>)
  return()
endif()

target_link_libraries(pippin_fuzz PRIVATE pippin_core)
if(PIPPIN_SANITIZE STREQUAL "address")
  target_compile_options(pippin_core PRIVATE ${counters})
  set_property(SOURCE ${parsers} TARGET_DIRECTORY pippin_core APPEND
    PROPERTY COMPILE_OPTIONS ${comparisons})
else()
  set(objects "$<FILTER:$<TARGET_OBJECTS:pippin_core>,EXCLUDE,cmake_pch|/(${any_parser})>")
  get_target_property(kernels pippin_core INTERFACE_LINK_LIBRARIES)
  list(FILTER kernels INCLUDE REGEX TARGET_OBJECTS)
  list(APPEND objects ${kernels})
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/unfuzzed_objects.txt CONTENT "$<JOIN:${objects},\n>\n")
endif()
