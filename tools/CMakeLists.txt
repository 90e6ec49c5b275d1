# These make and judge test inputs. None carries a sanitizer: the emulator could not load the plugin with one.
add_compile_options(-fno-sanitize=all)
add_link_options(-fno-sanitize=all)

add_library(qemu_plugin MODULE emulator/plugin.c emulator/classify.c)

add_executable(replay emulator/replay.c emulator/encoder.c emulator/truth.c ../src/base/table.c ../src/base/vec.c)
target_include_directories(replay PRIVATE ../src)

add_executable(opencsd_oracle oracle/opencsd_oracle.c)
target_link_libraries(opencsd_oracle PRIVATE opencsd_c_api)

add_custom_target(test_tools DEPENDS qemu_plugin replay opencsd_oracle)
