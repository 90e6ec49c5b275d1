# The RISC-V driver, built for the host against a model of the hart's registers.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
file(GLOB driver_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/riscv/pmu/*.c)
list(FILTER driver_sources EXCLUDE REGEX "/hardware\\.c$")
add_library(modelled_driver STATIC ${driver_sources} ${PROJECT_SOURCE_DIR}/src/capture/perf_layout.c model.c)
target_include_directories(modelled_driver PUBLIC ${PROJECT_SOURCE_DIR}/riscv ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(modelled_driver PUBLIC CT_PMU_MODEL)
target_link_libraries(modelled_driver PUBLIC PkgConfig::CMOCKA Threads::Threads)

foreach(name ctr_test pmu_test perf_output_test)
    add_executable(riscv_${name} ${name}.c)
    target_link_libraries(riscv_${name} PRIVATE modelled_driver)
    add_test(NAME riscv_${name} COMMAND riscv_${name})
endforeach()
