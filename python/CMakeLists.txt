find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)
pippin_note_licence(nanobind ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
file(STRINGS ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h notice LIMIT_COUNT 23)
list(JOIN notice "\n" notice)
file(WRITE ${PIPPIN_LICENCES}/robin-map.txt "${notice}\n")  # Its header is all that states it.

# The domain keeps Pippin's translation of exceptions away from other nanobind modules.
file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(pippin_python NB_DOMAIN pippin NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
pippin_join_sources(pippin_python ${sources})
target_link_libraries(pippin_python PRIVATE pippin_core Python::NumPy)
target_link_options(pippin_python PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(pippin_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY pippin)

# Links to the Python sources make this build folder importable, and keep it up to date.
file(GLOB_RECURSE modules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS pippin/*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS pippin_python DESTINATION pippin COMPONENT wheel)
  install(TARGETS pippin_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  install(DIRECTORY ${PIPPIN_LICENCES} DESTINATION ${SKBUILD_METADATA_DIR} COMPONENT wheel)
endif()
