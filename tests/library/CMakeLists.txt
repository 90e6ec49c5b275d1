add_executable(seeking seeking.c)
target_link_libraries(seeking PRIVATE coretrail_static)
