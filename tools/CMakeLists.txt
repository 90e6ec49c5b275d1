# These make and judge test inputs. None carries a sanitizer: the emulator could not load the plugin with one.
add_compile_options(-fno-sanitize=all)
add_link_options(-fno-sanitize=all)

add_library(qemu_plugin MODULE emulator/plugin.c emulator/classify.c)

add_library(trace_model STATIC emulator/encoder.c emulator/truth.c ../src/base/table.c ../src/base/vec.c)
target_include_directories(trace_model PUBLIC . ../src)
set_target_properties(trace_model PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_executable(replay emulator/replay.c emulator/etm3_encoder.c)
target_link_libraries(replay PRIVATE trace_model)

add_executable(riscv_encoder riscv/main.c riscv/ntrace.c riscv/etrace.c)
target_include_directories(riscv_encoder PRIVATE .)

add_library(board_plugin MODULE board/plugin.c board/etm.c board/etr.c board/component.c emulator/classify.c)
target_link_libraries(board_plugin PRIVATE trace_model)

add_executable(opencsd_oracle oracle/opencsd_oracle.c)
target_link_libraries(opencsd_oracle PRIVATE opencsd_c_api)

add_custom_target(test_tools DEPENDS qemu_plugin replay riscv_encoder opencsd_oracle)
