# The demo, the board and the benchmark.
.PHONY: demo demo-capture board bench test-builds

DEMO = examples/demo
ON_DEMO = -i $(DEMO)/perf.data --symfs $(DEMO)

demo: all
	@mkdir -p $(BUILD)/demo
	$(BUILD)/coretrail stat $(ON_DEMO)
	$(BUILD)/coretrail script $(ON_DEMO) --itrace=b -F flags,ip,sym,symoff,addr >$(BUILD)/demo/branches.txt
	@head -8 $(BUILD)/demo/branches.txt
	$(BUILD)/coretrail report $(ON_DEMO) --stdio --sort symbol
	$(BUILD)/coretrail export $(ON_DEMO) --format=svg --title 'huffman: every instruction' -o $(BUILD)/demo/flame.svg
	@echo 'Open $(BUILD)/demo/flame.svg in a browser.'

demo-capture:
	aarch64-linux-gnu-gcc -O1 -g -ffreestanding -nostdlib -static -fdebug-prefix-map='$(CURDIR)'=. \
		-Wl,-z,max-page-size=4096 -o $(DEMO)/bin/huffman $(DEMO)/huffman.c $(DEMO)/start.S
	$(MAKE) board BOARD_FLAGS=demo
	cp $(BUILD)/board/demo/perf.data $(BUILD)/board/demo/truth.instructions $(DEMO)
	$(MAKE) demo
	cp $(BUILD)/demo/flame.svg docs

board: configure-aarch64
	@tools/install-packages board
	@cmake -S . -B $(BUILD) -G 'Unix Makefiles' -DCORETRAIL_TESTS=ON $(CMAKE_FLAGS)
	@cmake --build $(BUILD) -j $(JOBS) --target coretrail board_plugin -- --no-print-directory
	@cmake --build $(BUILD)/aarch64 -j $(JOBS) --target coretrail -- --no-print-directory
	PYTHONPATH=tools $(PYTHON) -m board --build $(BUILD) --jobs $(JOBS) $(BOARD_FLAGS)

.PHONY: bench-rebuild
bench-rebuild: test-build
	PYTHONPATH=tools $(PYTHON) bench/rebuild.py --build $(BUILD) --perf '$(PERF)' $(BENCH_FLAGS)

bench: test-build $(PEER)
	@tools/install-packages bench
	PYTHONPATH=tools $(PYTHON) bench/run.py --build $(BUILD) --perf '$(PERF)' $(BENCH_FLAGS)

# Every style of build, and each GCC. It takes some minutes.
conda = test -d $(BUILD)/$(1) || micromamba create -q -y -p $(abspath $(BUILD))/$(1) -c conda-forge $(2)

test-builds: test-build
	tools/fetch-gcc $(BUILD)/gcc-16
	$(call conda,gcc-15,gcc_impl_linux-aarch64=15)
	$(call conda,rust,rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0)
	CORETRAIL_ALL_BUILDS=1 CORETRAIL_BUILD=$(abspath $(BUILD)) CORETRAIL_RUSTC=$(abspath $(BUILD))/rust/bin/rustc \
		CORETRAIL_GCC_15=$(BUILD)/gcc-15/bin/aarch64-conda-linux-gnu-gcc \
		$(PYTHON) -m pytest -n $(JOBS) tests/cli/test_profile_builds.py tests/cli/test_profile_gcc.py $(PYTEST_FLAGS)
