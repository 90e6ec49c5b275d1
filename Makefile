# A thin front for CMake. BUILD names the build folder; CMAKE_FLAGS is passed on when it is first configured.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
# The perf that tests and the benchmark compare with. It is fetched unless another is named.
FETCHED_PERF = $(abspath $(BUILD))/perf/perf
export PERF ?= $(FETCHED_PERF)
PEER = $(filter $(FETCHED_PERF),$(PERF))

.PHONY: all configure test-build test installable install deb configure-aarch64 aarch64 test-aarch64 clean
.PHONY: lint lint-packages lint-format lint-python lint-tidy lint-musl

all: configure
	@cmake --build $(BUILD) -j $(JOBS) --target coretrail -- --no-print-directory

configure:
	@tools/install-packages build
	@test -f $(BUILD)/Makefile || cmake -S . -B $(BUILD) -G 'Unix Makefiles' $(CMAKE_FLAGS)

test-build:
	@tools/install-packages build test
	@cmake -S . -B $(BUILD) -G 'Unix Makefiles' -DCORETRAIL_TESTS=ON $(CMAKE_FLAGS)
	@cmake --build $(BUILD) -j $(JOBS) -- --no-print-directory

test: test-build $(PEER)
	cd $(BUILD) && ctest -j $(JOBS) --output-on-failure
	CORETRAIL_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -n $(JOBS) $(PYTEST_FLAGS)

$(FETCHED_PERF):
	@tools/fetch-perf $(@D)

$(BUILD)/lcov/genhtml:
	@tools/fetch-lcov $(@D)

installable: configure
	@cmake --build $(BUILD) -j $(JOBS) --target installable -- --no-print-directory

# CMake reads DESTDIR from the environment.
install: installable
	cmake --install $(BUILD) --prefix '$(PREFIX)'

deb: installable
	@tools/install-packages deb
	cd $(BUILD) && cpack -G DEB

$(BUILD)/aarch64/root: tools/packages/build
	@tools/install-packages build aarch64
	@rm -rf $@
	@tools/unpack-debian $@ bookworm arm64 $$(grep -- '-dev$$' $<) libcmocka-dev libopencsd-dev libllvm19
	@touch $@

configure-aarch64: $(BUILD)/aarch64/root
	@tools/install-packages build aarch64
	@cmake -S . -B $(BUILD)/aarch64 -G 'Unix Makefiles' -DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/packaging/aarch64.cmake \
		-DCMAKE_SYSROOT=$(abspath $(BUILD))/aarch64/root -DCORETRAIL_TESTS=ON $(CMAKE_FLAGS)

aarch64: configure-aarch64
	@cmake --build $(BUILD)/aarch64 -j $(JOBS) -- --no-print-directory

# The tools that make test inputs are the host's; the program under test is emulated.
test-aarch64: aarch64 test-build $(PEER)
	cd $(BUILD)/aarch64 && ctest -j $(JOBS) --output-on-failure
	CORETRAIL_BUILD=$(abspath $(BUILD)) CORETRAIL_PROGRAM=$(abspath $(BUILD))/aarch64/emulated/coretrail \
		$(PYTHON) -m pytest -n $(JOBS) $(PYTEST_FLAGS)

C_FILES = $(shell find bench examples include riscv src tests tools -name '*.[ch]' -o -name '*.cc' -o -name '*.cpp')
# The firmware has ctr-lint. Programs that CMake does not build get the flags of their nearest neighbour.
RISCV_PROGRAMS = tests/programs/riscv.c
HOSTED_C_FILES = $(filter-out riscv/% tests/riscv/firmware/% $(RISCV_PROGRAMS),$(filter %.c,$(C_FILES)))

lint: lint-format lint-python lint-tidy lint-musl ctr-lint
lint-format lint-python lint-tidy lint-musl ctr-lint: | lint-packages

lint-packages:
	@tools/install-packages lint

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-python:
	$(PYTHON) -m flake8
	$(PYTHON) -m mypy --cache-dir $(BUILD)/mypy --strict bench tools python

lint-tidy: test-build
	@printf '%s\n' $(HOSTED_C_FILES) | xargs -P $(JOBS) -n 8 clang-tidy --quiet -p $(BUILD)
	@clang-tidy --quiet $(RISCV_PROGRAMS) -- --target=riscv64-linux-gnu

lint-musl: test-build
	@tools/check-musl $(BUILD)

clean:
	rm -rf $(BUILD)

-include riscv/ctr.mk
include tools/tools.mk
