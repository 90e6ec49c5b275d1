add_executable(image_probe probe.c)
target_include_directories(image_probe PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(image_probe PRIVATE coretrail_static)
