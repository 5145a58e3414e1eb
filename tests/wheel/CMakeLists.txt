# Stands in for the project in a wheel's build, and hands over the binaries of a finished one.
cmake_minimum_required(VERSION 3.22)
project(prebuilt NONE)

add_custom_target(pippin_cli)
add_custom_target(pippin_python)

file(GLOB module ${PIPPIN_BUILD_DIR}/python/pippin/_core.*.so)
install(PROGRAMS ${module} DESTINATION pippin COMPONENT wheel)
install(PROGRAMS ${PIPPIN_BUILD_DIR}/bin/pippin DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
install(DIRECTORY ${PIPPIN_BUILD_DIR}/licenses DESTINATION ${SKBUILD_METADATA_DIR} COMPONENT wheel)
