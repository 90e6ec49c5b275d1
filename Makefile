# A thin front for CMake. BUILD names the build folder; CMAKE_FLAGS is passed on when it is first configured.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3

.PHONY: all configure test install clean

all: configure
	@cmake --build $(BUILD) -j $(JOBS) --target coretrail -- --no-print-directory

configure:
	@tools/install-packages build
	@test -f $(BUILD)/Makefile || cmake -S . -B $(BUILD) -G 'Unix Makefiles' $(CMAKE_FLAGS)

test:
	@tools/install-packages build test
	@cmake -S . -B $(BUILD) -G 'Unix Makefiles' -DCORETRAIL_TESTS=ON $(CMAKE_FLAGS)
	@cmake --build $(BUILD) -j $(JOBS) -- --no-print-directory
	cd $(BUILD) && ctest -j $(JOBS) --output-on-failure
	CORETRAIL_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -n $(JOBS) $(PYTEST_FLAGS)

clean:
	rm -rf $(BUILD)

-include riscv/ctr.mk
