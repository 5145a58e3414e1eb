# PIPPIN_SANITIZE, for clang. The runtime is shared, so that Python can preload it for the module, and
# the tests can have an `operator new` of their own.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR NOT PIPPIN_SANITIZE MATCHES "^(address|thread)$")
  message(FATAL_ERROR "PIPPIN_SANITIZE is address or thread, and needs clang")
endif()

# Instrumented code takes long to optimise, and gains little from it.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
set(PIPPIN_LEAF_OPTIMISATION -O1)
add_compile_options(-fno-omit-frame-pointer "SHELL:-Xclang -fno-pch-timestamp")

if(PIPPIN_SANITIZE STREQUAL "thread")
  set(name tsan)
  set(sanitizers -fsanitize=thread)
else()
  set(name asan)
  # The two checks that are left out compare types across libraries, whose symbols are hidden.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr,function)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()
add_compile_options(${sanitizers})

execute_process(
  COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.${name}-${CMAKE_SYSTEM_PROCESSOR}.so
  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET runtime PARENT_PATH runtimes)
add_link_options(${sanitizers} -shared-libsan LINKER:-rpath,${runtimes})
# The runtime finds itself among the loaded libraries by this name.
file(CREATE_LINK ${runtime} ${PROJECT_BINARY_DIR}/libclang_rt.${name}.so SYMBOLIC)
