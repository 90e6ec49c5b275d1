# A sanitizer has an allocator of its own.
if(NOT CORETRAIL_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    add_library(failing_malloc MODULE failing_malloc.c)
    set_target_properties(failing_malloc PROPERTIES C_VISIBILITY_PRESET default)
endif()
