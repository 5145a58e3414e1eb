cmake_minimum_required(VERSION 3.22)
project(spirals LANGUAGES CXX)

find_package(pippin 0.1 REQUIRED)

add_executable(spirals spirals.cpp)
target_link_libraries(spirals PRIVATE pippin::pippin)
