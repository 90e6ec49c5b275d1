# The emulator loads the plugin, so it cannot carry a sanitizer's runtime.
add_library(qemu_plugin MODULE emulator/plugin.c emulator/classify.c)
target_compile_options(qemu_plugin PRIVATE -fno-sanitize=all)
target_link_options(qemu_plugin PRIVATE -fno-sanitize=all)

add_executable(replay emulator/replay.c emulator/encoder.c emulator/truth.c ../src/base/table.c ../src/base/vec.c)
target_include_directories(replay PRIVATE ../src)

add_custom_target(test_tools DEPENDS qemu_plugin replay)
