# The flame graph's style and script become lists of bytes, and pprof.proto becomes C.
foreach(asset flame_graph.css flame_graph.js)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${asset})
    file(READ ${CMAKE_CURRENT_LIST_DIR}/${asset} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    file(CONFIGURE OUTPUT ${generated}/${asset}.inc CONTENT "${bytes}\n")
endforeach()

add_protobuf(pprof)
