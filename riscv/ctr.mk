# The RISC-V firmware, which is cross-compiled and so stays out of the CMake build.
# CTR_QEMU names a qemu-system-riscv64 of version 10 or later; without it, one is fetched into the build folder.
CTR := $(BUILD)/ctr
CTR_CC ?= riscv64-linux-gnu-gcc
CTR_QEMU ?= $(abspath $(BUILD))/qemu/qemu

CTR_FLAGS := -std=c17 -O2 -g -march=rv64imac -mabi=lp64 -mcmodel=medany -ffreestanding -fno-pie \
	-fno-stack-protector -fno-asynchronous-unwind-tables -ffunction-sections -Iriscv -Isrc \
	-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes
# Under this version of the ISA, the base includes the CSR instructions. Loops must not become calls to memcpy, which is one.
CTR_GCC_FLAGS := $(CTR_FLAGS) -misa-spec=2.2 -fno-tree-loop-distribute-patterns $(CTR_EXTRA_FLAGS)
CTR_LINK = $(CTR_CC) $(CTR_GCC_FLAGS) -nostdlib -static -no-pie -T riscv/demo/link.ld \
	-Wl,--build-id=sha1,--gc-sections,-z,max-page-size=4096 -o $@ $(filter %.o,$^)

ctr_objects = $(patsubst %,$(CTR)/objects/%.o,$(basename $(1)))
CTR_HEADERS := $(wildcard riscv/*/*.h) src/capture/perf_layout.h
CTR_DRIVER := $(wildcard riscv/pmu/*.c) src/capture/perf_layout.c
CTR_SYSTEM := $(call ctr_objects,$(CTR_DRIVER) $(addprefix riscv/demo/,entry host kernel memory recording)) \
	riscv/demo/link.ld

.PHONY: ctr-demo ctr-lint ctr-scenario ctr-qemu ctr-packages

# The firmware writes in a folder of its own, so that a failed run leaves no partial perf.data. Its messages
# go to stderr; stdout has only OpenSBI's banner.
ctr-demo: $(CTR)/demo.elf ctr-qemu
	@mkdir -p $(CTR)/run
	cd $(CTR)/run && "$(CURDIR)/riscv/run-qemu" "$(CTR_QEMU)" ../demo.elf >/dev/null
	@mv $(CTR)/run/perf.data $(CTR)/perf.data && rmdir $(CTR)/run
	@echo "Wrote $(CTR)/perf.data. Try: $(BUILD)/coretrail script -i $(CTR)/perf.data -F comm,brstacksym"

# The firmware of the tests and the benchmark.
ctr-scenario: $(CTR)/scenario.elf

ctr-qemu:
ifeq ($(origin CTR_QEMU),file)
	@riscv/fetch-qemu $(BUILD)/qemu
endif

ctr-packages:
ifeq ($(origin CTR_CC),file)
	@tools/install-packages riscv
endif

ctr-lint:
	clang-tidy --quiet $(wildcard riscv/*/*.c tests/riscv/firmware/*.c) -- \
		--target=riscv64-unknown-elf $(CTR_FLAGS)

$(CTR)/demo.elf: $(CTR_SYSTEM) $(call ctr_objects,riscv/demo/main riscv/demo/workloads_user)
	@$(CTR_LINK)

$(CTR)/scenario.elf: $(CTR_SYSTEM) $(call ctr_objects,$(wildcard tests/riscv/firmware/*.[cS]))
	@$(CTR_LINK) -Wl,--wrap=ct_pmu_overflow,--wrap=ct_perf_buffer_sample

$(CTR)/objects/%.o: %.c $(CTR_HEADERS) riscv/ctr.mk | ctr-packages
	@mkdir -p $(@D)
	@$(CTR_CC) $(CTR_GCC_FLAGS) -c -o $@ $<

$(CTR)/objects/%.o: %.S $(CTR_HEADERS) riscv/ctr.mk | ctr-packages
	@mkdir -p $(@D)
	@$(CTR_CC) $(CTR_GCC_FLAGS) -c -o $@ $<
