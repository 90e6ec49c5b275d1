cmake_minimum_required(VERSION 3.18)
project(coretrail VERSION 0.1.0 DESCRIPTION "Hardware branch trace into samples, profiles and pictures" LANGUAGES C)

option(CORETRAIL_TESTS "Build the tests and their tools" OFF)
option(CORETRAIL_WERROR "Treat warnings as errors" OFF)
set(CORETRAIL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes)
if(CORETRAIL_WERROR)
    add_compile_options(-Werror)
endif()
if(CORETRAIL_SANITIZE)
    add_compile_options(-fsanitize=${CORETRAIL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${CORETRAIL_SANITIZE})
    # ASan looks for the C++ runtime at start-up. LLVM, which is loaded later, needs it.
    add_link_options(LINKER:--push-state,--no-as-needed,-l:libstdc++.so.6,--pop-state)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET libelf libdw libzstd liblzma zlib inih libmd libprotobuf-c)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/[^/]*$")

add_library(coretrail_objects OBJECT ${library_sources})
target_include_directories(coretrail_objects PUBLIC include PRIVATE src)
target_compile_definitions(coretrail_objects PRIVATE CT_VERSION="${PROJECT_VERSION}")
target_link_libraries(coretrail_objects PUBLIC PkgConfig::LIBRARIES Threads::Threads ${CMAKE_DL_LIBS} m)

# For the program and the tests, which reach internal symbols. The installed libraries are in packaging/.
add_library(coretrail_static STATIC)
target_link_libraries(coretrail_static PUBLIC coretrail_objects)

set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
target_include_directories(coretrail_objects SYSTEM PRIVATE ${generated})
find_program(PROTOC_C protoc-c REQUIRED)

# Builds NAME.proto, beside the calling file, into the library.
function(add_protobuf name)
    add_custom_command(OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
        COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_LIST_DIR} --c_out=${generated} ${name}.proto
        DEPENDS ${CMAKE_CURRENT_LIST_DIR}/${name}.proto VERBATIM)
    target_sources(coretrail_objects PRIVATE ${generated}/${name}.pb-c.c)
endfunction()

# Each area's generated sources and extra libraries.
file(GLOB_RECURSE area_settings CONFIGURE_DEPENDS src/*.cmake)
foreach(settings ${area_settings})
    include(${settings})
endforeach()

add_executable(coretrail ${cli_sources})
target_link_libraries(coretrail PRIVATE coretrail_static)

add_subdirectory(packaging)

if(CORETRAIL_TESTS)
    enable_testing()
    file(GLOB test_lists CONFIGURE_DEPENDS tools/CMakeLists.txt bench/CMakeLists.txt tests/*/CMakeLists.txt)
    foreach(test_list ${test_lists})
        get_filename_component(folder ${test_list} DIRECTORY)
        add_subdirectory(${folder})
    endforeach()
endif()
