cmake_minimum_required(VERSION 3.22)
project(frames LANGUAGES CXX)

find_package(pippin 0.1 REQUIRED)

add_executable(frames frames.cpp allocation_count.cpp)
target_link_libraries(frames PRIVATE pippin::pippin)
