# Each dependency is the installed one where there is one, and otherwise a pinned download.
# -DFETCHCONTENT_SOURCE_DIR_<NAME>=<folder> stands in for a download.
include(FetchContent)

# Where scripts/setup.sh unpacks packages when it may not install them.
list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/build/packages/usr)

# Downloads a GitHub repository without building it, and sets <name>_SOURCE_DIR.
macro(pippin_fetch name repository revision)
  message(STATUS "${name} is not installed: using ${repository} at ${revision}")
  FetchContent_Declare(${name}
    URL https://github.com/${repository}/archive/${revision}.tar.gz
    SOURCE_SUBDIR not-built)
  FetchContent_MakeAvailable(${name})
endmacro()

# Puts a library of which only the headers are used on the include path of `pippin_dependencies`.
function(pippin_use_headers name header repository revision)
  string(TOUPPER PIPPIN_${name}_INCLUDE_DIR folder)
  find_path(${folder} ${header} PATH_SUFFIXES ${name})
  if(NOT ${folder})
    pippin_fetch(${name} ${repository} ${revision})
    find_path(${folder} ${header} PATHS ${${name}_SOURCE_DIR} PATH_SUFFIXES include
      NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  endif()
  target_include_directories(pippin_dependencies SYSTEM INTERFACE ${${folder}})
endfunction()

add_library(pippin_dependencies INTERFACE)

pippin_use_headers(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.4.2)
pippin_use_headers(fmt fmt/format.h fmtlib/fmt 10.2.1)
pippin_use_headers(highway hwy/highway.h google/highway 1.2.0)
pippin_use_headers(json nlohmann/json.hpp nlohmann/json v3.11.3)
pippin_use_headers(opencl CL/cl.h KhronosGroup/OpenCL-Headers v2023.02.06)
pippin_use_headers(protozero protozero/pbf_reader.hpp mapbox/protozero v1.7.1)
pippin_use_headers(stb stb_image.h nothings/stb f75e8d1cad7d90d72ef7a4661f1b994ef78b4e31)
target_compile_definitions(pippin_dependencies INTERFACE FMT_HEADER_ONLY HWY_HEADER_ONLY)

find_package(Threads REQUIRED)
find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND AND NOT PIPPIN_CPU_TESTS_ONLY)
  enable_language(C)
  pippin_fetch(zlib madler/zlib v1.3.1)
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
    pippin_fetch(googletest google/googletest v1.15.2)
    set(INSTALL_GTEST OFF)
    add_subdirectory(${googletest_SOURCE_DIR} ${googletest_BINARY_DIR} EXCLUDE_FROM_ALL)
  endif()
endif()
