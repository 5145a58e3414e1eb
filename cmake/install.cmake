# The command, the library, its headers and its descriptions for CMake and pkg-config.
# The prefix may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pippin)

install(TARGETS pippin_cli)
install(TARGETS pippin EXPORT pippin INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/pippin TYPE INCLUDE)
install(FILES LICENSE NOTICE.md TYPE DOC)
install(DIRECTORY ${PIPPIN_LICENCES} TYPE DOC)

install(EXPORT pippin NAMESPACE pippin:: FILE pippin-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(pippin-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/pippin-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH prefix_from_pkgconfig
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH includedir_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/pippin.pc.in pippin.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pippin.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
