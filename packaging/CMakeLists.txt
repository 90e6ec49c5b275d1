# What is installed: the program, the libraries with their headers and package files, man pages and completion.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_library(coretrail_shared SHARED)
target_link_libraries(coretrail_shared PRIVATE coretrail_objects)
target_link_options(coretrail_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(coretrail_shared PROPERTIES EXPORT_NAME coretrail VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# An archive exports every symbol that its objects share, so they are first linked into one.
add_custom_command(OUTPUT coretrail.o
    COMMAND ${CMAKE_LINKER} -r -o merged.o $<TARGET_OBJECTS:coretrail_objects> ${IBERTY_LIBRARY}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --keep-global-symbol=ct_* merged.o coretrail.o
    DEPENDS coretrail_objects $<TARGET_OBJECTS:coretrail_objects> COMMAND_EXPAND_LISTS VERBATIM)
add_library(coretrail_archive STATIC coretrail.o)
set(dependencies ${LIBRARIES_LIBRARIES} pthread dl m)
target_link_libraries(coretrail_archive INTERFACE ${dependencies})
set_target_properties(coretrail_archive PROPERTIES EXPORT_NAME static LINKER_LANGUAGE C)
set_target_properties(coretrail_shared coretrail_archive PROPERTIES OUTPUT_NAME coretrail)

add_custom_command(OUTPUT manuals.stamp
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/write-manuals ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:coretrail>
    COMMAND ${CMAKE_COMMAND} -E touch manuals.stamp
    DEPENDS coretrail write-manuals VERBATIM)
add_custom_target(installable ALL DEPENDS manuals.stamp)
add_dependencies(installable coretrail_shared coretrail_archive)

# Both package files find the prefix from their own place, so the tree can be installed or moved anywhere.
file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
list(JOIN dependencies " -l" private_libraries)
configure_file(coretrail.pc.in coretrail.pc @ONLY)
write_basic_package_version_file(coretrail-config-version.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS coretrail)
install(TARGETS coretrail_shared coretrail_archive EXPORT coretrail INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT coretrail NAMESPACE coretrail:: FILE coretrail-config.cmake
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/coretrail)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/coretrail-config-version.cmake
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/coretrail)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/coretrail.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/coretrail TYPE INCLUDE)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man1 TYPE MAN)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/completion.bash
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME coretrail)
# Debian's zsh looks in site-functions under /usr/local, but in vendor-completions under /usr.
install(CODE "set(zsh_folder site-functions)
if(CMAKE_INSTALL_PREFIX MATCHES \"/usr$\" AND EXISTS /etc/debian_version)
    set(zsh_folder vendor-completions)
endif()")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_coretrail DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder}")
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ ${PROJECT_SOURCE_DIR}/examples/library TYPE DOC)

# The Python package goes where python3 looks under the prefix, and reaches the library by a relative link.
install(CODE "execute_process(COMMAND python3 -c \"import sys; print('.%d' % sys.version_info.minor, end='')\"
    OUTPUT_VARIABLE minor)
set(python_folder python3\${minor}/site-packages)
if(CMAKE_INSTALL_PREFIX MATCHES \"/usr$\" AND EXISTS /etc/debian_version)
    set(python_folder python3/dist-packages)
elseif(CMAKE_INSTALL_PREFIX MATCHES \"/usr/local$\" AND EXISTS /etc/debian_version)
    set(python_folder python3\${minor}/dist-packages)
endif()")
file(RELATIVE_PATH to_library ${CMAKE_INSTALL_PREFIX}/lib/python/packages/coretrail ${CMAKE_INSTALL_FULL_LIBDIR})
file(CREATE_LINK ${to_library}/libcoretrail.so.${PROJECT_VERSION} ${CMAKE_CURRENT_BINARY_DIR}/_library SYMBOLIC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/coretrail DESTINATION "lib/\${python_folder}" PATTERN __pycache__ EXCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_library DESTINATION "lib/\${python_folder}/coretrail")

if(CMAKE_CROSSCOMPILING_EMULATOR)
    list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
    file(CONFIGURE OUTPUT coretrail CONTENT "#!/bin/bash
exec '${emulator}' -0 \"$0\" '${PROJECT_BINARY_DIR}/coretrail' \"$@\"\n" @ONLY)
    file(COPY ${CMAKE_CURRENT_BINARY_DIR}/coretrail DESTINATION ${PROJECT_BINARY_DIR}/emulated
        FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The coretrail project")
set(CPACK_PACKAGE_DESCRIPTION "Decodes the Arm CoreSight trace that perf records, with perf's own flags.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libdebuginfod1, libllvm19")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3, python3-numpy")
include(CPack)
