cmake_minimum_required(VERSION 3.22)
project(npu LANGUAGES CXX)

find_package(pippin 0.1 REQUIRED)

add_executable(npu main.cpp npu.cpp)
target_link_libraries(npu PRIVATE pippin::pippin)
