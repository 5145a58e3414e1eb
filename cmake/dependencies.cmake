# Each dependency is the installed one where there is one, and otherwise a pinned download.
include(${CMAKE_CURRENT_LIST_DIR}/fetch.cmake)

# Where scripts/setup.sh unpacks packages when it may not install them.
list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/build/packages/usr)

# Notes the first of some patterns that a file matches, as the licence to ship with the binaries.
function(pippin_note_licence name)
  foreach(pattern IN LISTS ARGN)
    file(GLOB found ${pattern})
    if(found)
      list(GET found 0 found)
      file(COPY_FILE ${found} ${PIPPIN_LICENCES}/${name}.txt ONLY_IF_DIFFERENT)
      return()
    endif()
  endforeach()
  message(STATUS "No licence text was found for ${name}: see NOTICE.md")
endfunction()
set(PIPPIN_LICENCES ${PROJECT_BINARY_DIR}/licenses)
file(MAKE_DIRECTORY ${PIPPIN_LICENCES})

# Puts a library of which only the headers are used on the include path of `pippin_dependencies`.
function(pippin_use_headers name header debian_package)
  string(TOUPPER PIPPIN_${name}_INCLUDE_DIR folder)
  find_path(${folder} ${header} PATH_SUFFIXES ${name})
  if(NOT ${folder})
    pippin_fetch(${name})
    find_path(${folder} ${header} PATHS ${${name}_SOURCE_DIR} PATH_SUFFIXES include
      NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  endif()
  target_include_directories(pippin_dependencies SYSTEM INTERFACE ${${folder}})
  string(REGEX REPLACE "/include(/${name})?$" "" root ${${folder}})
  pippin_note_licence(${name} ${root}/share/doc/${debian_package}/copyright
    ${root}/share/licenses/*${name}*/LICENSE* ${root}/LICENSE*)
endfunction()

add_library(pippin_dependencies INTERFACE)

pippin_use_headers(cli11 CLI/CLI.hpp libcli11-dev)
pippin_use_headers(fmt fmt/format.h libfmt-dev)
pippin_use_headers(highway hwy/highway.h libhwy-dev)
pippin_use_headers(json nlohmann/json.hpp nlohmann-json3-dev)
pippin_use_headers(opencl CL/cl.h opencl-c-headers)
pippin_use_headers(protozero protozero/pbf_reader.hpp libprotozero-dev)
pippin_use_headers(stb stb_image.h libstb-dev)
target_compile_definitions(pippin_dependencies INTERFACE FMT_HEADER_ONLY HWY_HEADER_ONLY)

find_package(Threads REQUIRED)
find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND AND NOT PIPPIN_CPU_TESTS_ONLY)
  enable_language(C)
  pippin_fetch(zlib)
  pippin_note_licence(zlib ${zlib_SOURCE_DIR}/LICENSE)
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
