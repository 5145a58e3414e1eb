# The releases that are downloaded for libraries that are not installed.
# -DFETCHCONTENT_SOURCE_DIR_<NAME>=<folder> stands in for a download.
include(FetchContent)

set(PIPPIN_GITHUB_URL https://github.com CACHE STRING "GitHub, or a mirror of its archives")

# A repository, a revision, and the SHA-256 of its archive.
set(pippin_pin_cli11 CLIUtils/CLI11 v2.4.2
  f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
set(pippin_pin_fmt fmtlib/fmt 10.2.1
  1250e4cc58bf06ee631567523f48848dc4596133e163f02615c97f78bab6c811)
set(pippin_pin_googletest google/googletest v1.15.2
  7b42b4d6ed48810c5362c265a17faebe90dc2373c885e5216439d37927f02926)
set(pippin_pin_highway google/highway 1.2.0
  7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
set(pippin_pin_json nlohmann/json v3.11.3
  0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)
set(pippin_pin_opencl KhronosGroup/OpenCL-Headers v2023.02.06
  464d1b04a5e185739065b2d86e4cebf02c154c416d63e6067a5060d7c053c79a)
set(pippin_pin_protozero mapbox/protozero v1.7.1
  27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99)
set(pippin_pin_stb nothings/stb f75e8d1cad7d90d72ef7a4661f1b994ef78b4e31
  bc6ccf08bec08fea8ef423c7117dca06d2f62d2b27c5485f6865584b533fa7fa)
set(pippin_pin_zlib madler/zlib v1.3.1
  17e88863f3600672ab49182f217281b6fc4d3c762bde361935e436a95214d05c)

# Downloads and checks a library without building it, and sets <name>_SOURCE_DIR.
macro(pippin_fetch name)
  list(GET pippin_pin_${name} 0 repository)
  list(GET pippin_pin_${name} 1 revision)
  list(GET pippin_pin_${name} 2 digest)
  message(STATUS "${name} is not installed: using ${repository} at ${revision}")
  FetchContent_Declare(${name}
    URL ${PIPPIN_GITHUB_URL}/${repository}/archive/${revision}.tar.gz
    URL_HASH SHA256=${digest}
    SOURCE_SUBDIR not-built)
  FetchContent_MakeAvailable(${name})
endmacro()
