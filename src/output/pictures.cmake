# The flame graph's style and script become lists of bytes, and pprof.proto becomes C.
set(generated ${CMAKE_BINARY_DIR}/generated)
foreach(asset flame_graph.css flame_graph.js)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${asset})
    file(READ ${CMAKE_CURRENT_LIST_DIR}/${asset} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    file(CONFIGURE OUTPUT ${generated}/${asset}.inc CONTENT "${bytes}\n")
endforeach()

find_program(PROTOC_C protoc-c REQUIRED)
add_custom_command(OUTPUT ${generated}/pprof.pb-c.c ${generated}/pprof.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_LIST_DIR} --c_out=${generated} pprof.proto
    DEPENDS ${CMAKE_CURRENT_LIST_DIR}/pprof.proto VERBATIM)
target_sources(coretrail_objects PRIVATE ${generated}/pprof.pb-c.c)
target_include_directories(coretrail_objects SYSTEM PRIVATE ${generated})
