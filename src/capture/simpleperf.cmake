set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
find_program(PROTOC_C protoc-c REQUIRED)
add_custom_command(OUTPUT ${generated}/simpleperf.pb-c.c ${generated}/simpleperf.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_LIST_DIR} --c_out=${generated} simpleperf.proto
    DEPENDS ${CMAKE_CURRENT_LIST_DIR}/simpleperf.proto VERBATIM)
target_sources(coretrail_objects PRIVATE ${generated}/simpleperf.pb-c.c)
target_include_directories(coretrail_objects SYSTEM PRIVATE ${generated})
