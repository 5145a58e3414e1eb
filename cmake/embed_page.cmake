# Run as a script. Puts the style sheet and the scripts that PAGE refers to inside it, and writes
# the result to OUTPUT as a C++ string.
cmake_path(GET PAGE PARENT_PATH folder)
file(READ ${PAGE} page)

function(inline_files pattern element)
  string(REGEX MATCHALL "${pattern}" references "${page}")
  foreach(reference IN LISTS references)
    string(REGEX REPLACE "${pattern}" "\\1" name "${reference}")
    file(READ ${folder}/${name} content)
    string(REPLACE "${reference}" "<${element}>\n${content}</${element}>" page "${page}")
  endforeach()
  set(page "${page}" PARENT_SCOPE)
endfunction()
inline_files("<link rel=\"stylesheet\" href=\"([a-z_.]+)\">" style)
inline_files("<script src=\"([a-z_.]+)\"></script>" script)

file(WRITE ${OUTPUT} "#include \"tools/page/page.h\"

const std::string_view pippin::kBlankPage = R\"page(${page})page\";
")
