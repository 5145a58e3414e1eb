# One library that stands in for NVIDIA's four, under each of their names.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(pippin_mock_cuda MODULE ${sources} ${PROJECT_SOURCE_DIR}/src/base/half.cpp)
target_link_libraries(pippin_mock_cuda PRIVATE pippin_internal)
target_compile_options(pippin_mock_cuda PRIVATE -O0)
target_compile_definitions(pippin_mock_cuda PRIVATE
  PIPPIN_HOST_COMPILER="${CMAKE_CXX_COMPILER}"
  PIPPIN_EMULATION_HEADER="${CMAKE_CURRENT_SOURCE_DIR}/emulation.h")

foreach(name libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13 libcudnn.so.9)
  file(CREATE_LINK libpippin_mock_cuda.so ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
endforeach()
