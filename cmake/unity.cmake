# Most of the time that a file takes to compile goes to templates that its neighbours use too. So the
# files of a folder are compiled several at once, and their private names must differ.

# Sources of `target` that aren't listed stay apart.
function(pippin_join_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PIPPIN_UNITY} UNITY_BUILD_MODE GROUP)
  # g++ takes the joined sources for headers, in which private types would be a mistake.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} folder)
    math(EXPR group "0${seen_in_${folder}} / 12")
    math(EXPR seen_in_${folder} "0${seen_in_${folder}} + 1")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${group})
  endforeach()
endfunction()
