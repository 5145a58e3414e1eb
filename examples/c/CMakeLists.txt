cmake_minimum_required(VERSION 3.22)
project(classify LANGUAGES C)

find_package(pippin 0.1 REQUIRED)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE pippin::pippin)
