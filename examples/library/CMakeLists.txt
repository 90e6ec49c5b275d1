cmake_minimum_required(VERSION 3.18)
project(coretrail_examples C)
find_package(coretrail 0.1 REQUIRED)

add_executable(calls calls.c)
target_link_libraries(calls PRIVATE coretrail::coretrail)

add_executable(ranges ranges.c)
target_link_libraries(ranges PRIVATE coretrail::coretrail)

add_executable(raw_buffer raw_buffer.c)
target_link_libraries(raw_buffer PRIVATE coretrail::static)
