# The demangler comes only as a static library. Its symbols stay out of the shared library's exports.
find_library(IBERTY_LIBRARY iberty REQUIRED)
target_link_libraries(coretrail_objects PUBLIC ${IBERTY_LIBRARY})
target_link_options(coretrail_objects INTERFACE LINKER:--exclude-libs,libiberty.a)
