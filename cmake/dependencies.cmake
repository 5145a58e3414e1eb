find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
add_library(pippin_dependencies INTERFACE)
target_link_libraries(pippin_dependencies INTERFACE Threads::Threads fmt::fmt-header-only)
