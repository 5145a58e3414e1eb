# The leaf kernels are compiled once for each instruction set, and chosen among at run time.

set(PIPPIN_ISAS portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  list(APPEND PIPPIN_ISAS avx2 avx512)
  # Instrumented kernels take minutes to compile, and run only where they are built.
  if(PIPPIN_SANITIZE)
    file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512f LIMIT_COUNT 1)
    if(NOT has_avx512)
      list(REMOVE_ITEM PIPPIN_ISAS avx512)
    endif()
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  list(APPEND PIPPIN_ISAS neon)
  # NEON is the baseline here, so Highway must be told to leave it out.
  set(PIPPIN_FLAGS_portable -UHWY_COMPILE_ONLY_STATIC -DHWY_COMPILE_ONLY_SCALAR)
  # This turns off Highway's own dispatch, with which its NEON code demands the AES instructions.
  set(PIPPIN_FLAGS_neon -DTOOLCHAIN_MISS_SYS_AUXV_H)
  # Before it allots registers, g++ would hoist so many loads that the register tile spills.
  list(APPEND PIPPIN_FLAGS_neon $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()

# What Highway asks for before it takes AVX2 or AVX3 as its static target, less AES and CLMUL.
set(PIPPIN_FLAGS_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2)
set(PIPPIN_FLAGS_avx512 ${PIPPIN_FLAGS_avx2} -mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl)

# Whatever links `core` gets the kernels too. They come last on its link line, narrowest first, so
# that of an inline function's copies the linker keeps the one that most machines can run.
function(pippin_add_leaf_kernels core)
  foreach(isa IN LISTS PIPPIN_ISAS)
    set(kernels pippin_kernels_${isa})
    add_library(${kernels} OBJECT ${ARGN})
    target_link_libraries(${kernels} PRIVATE pippin_internal)
    target_compile_options(${kernels} PRIVATE ${PIPPIN_LEAF_OPTIMISATION} ${PIPPIN_FLAGS_${isa}})
    target_compile_definitions(${kernels} PRIVATE
      PIPPIN_ISA=${isa} HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)
    target_link_libraries(${core} INTERFACE $<TARGET_OBJECTS:${kernels}>)
  endforeach()
endfunction()
