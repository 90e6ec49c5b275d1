# Only the headers are needed here: the library is loaded when a capture has ETMv3 or PTM trace.
if(CORETRAIL_OPENCSD)
    find_path(OPENCSD_HEADERS opencsd/c_api/opencsd_c_api.h)
endif()
if(CORETRAIL_OPENCSD AND OPENCSD_HEADERS)
    set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/legacy.c PROPERTIES
                                COMPILE_DEFINITIONS CT_HAS_OPENCSD INCLUDE_DIRECTORIES ${OPENCSD_HEADERS})
endif()
if(CORETRAIL_SANITIZE MATCHES "address")
    set_property(SOURCE src/protocol/etm3/legacy.c APPEND PROPERTY COMPILE_DEFINITIONS CT_CHECKS_LEAKS)
endif()
