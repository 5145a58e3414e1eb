# Each dependency is the installed one where there is one, and otherwise a pinned download.
include(${CMAKE_CURRENT_LIST_DIR}/fetch.cmake)

# Where scripts/setup.sh unpacks packages when it may not install them.
list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/build/packages/usr)

# Puts a library of which only the headers are used on the include path of `pippin_dependencies`.
function(pippin_use_headers name header)
  string(TOUPPER PIPPIN_${name}_INCLUDE_DIR folder)
  find_path(${folder} ${header} PATH_SUFFIXES ${name})
  if(NOT ${folder})
    pippin_fetch(${name})
    find_path(${folder} ${header} PATHS ${${name}_SOURCE_DIR} PATH_SUFFIXES include
      NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  endif()
  target_include_directories(pippin_dependencies SYSTEM INTERFACE ${${folder}})
endfunction()

add_library(pippin_dependencies INTERFACE)

pippin_use_headers(cli11 CLI/CLI.hpp)
pippin_use_headers(fmt fmt/format.h)
pippin_use_headers(highway hwy/highway.h)
pippin_use_headers(json nlohmann/json.hpp)
pippin_use_headers(opencl CL/cl.h)
pippin_use_headers(protozero protozero/pbf_reader.hpp)
pippin_use_headers(stb stb_image.h)
target_compile_definitions(pippin_dependencies INTERFACE FMT_HEADER_ONLY HWY_HEADER_ONLY)

find_package(Threads REQUIRED)
find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND AND NOT PIPPIN_CPU_TESTS_ONLY)
  enable_language(C)
  pippin_fetch(zlib)
  file(GLOB zlib_sources ${zlib_SOURCE_DIR}/*.c)
  list(FILTER zlib_sources EXCLUDE REGEX "/gz[a-z]+\\.c$")
  add_library(pippin_zlib STATIC ${zlib_sources})
  set_target_properties(pippin_zlib PROPERTIES C_VISIBILITY_PRESET hidden)
  target_include_directories(pippin_zlib SYSTEM PUBLIC ${zlib_SOURCE_DIR})
  add_library(ZLIB::ZLIB ALIAS pippin_zlib)
endif()
target_link_libraries(pippin_dependencies INTERFACE
  Threads::Threads $<TARGET_NAME_IF_EXISTS:ZLIB::ZLIB> ${CMAKE_DL_LIBS})

if(PIPPIN_BUILD_TESTS)
  find_package(GTest CONFIG QUIET)
  if(NOT TARGET GTest::gmock_main)
    pippin_fetch(googletest)
    set(INSTALL_GTEST OFF)
    add_subdirectory(${googletest_SOURCE_DIR} ${googletest_BINARY_DIR} EXCLUDE_FROM_ALL)
  endif()
endif()
