file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/cli/|/src/devices/cpu/simd/")

add_library(pippin_core OBJECT ${sources})
target_include_directories(pippin_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(pippin_core PUBLIC pippin_flags pippin_dependencies)
set_source_files_properties(api/model.cpp PROPERTIES COMPILE_DEFINITIONS PIPPIN_VERSION="${PROJECT_VERSION}")
