# The demo and the benchmark.
.PHONY: demo demo-capture bench

DEMO = examples/demo
ON_DEMO = -i $(DEMO)/perf.data --symfs $(DEMO)
PERF ?= perf

demo: all
	@mkdir -p $(BUILD)/demo
	$(BUILD)/coretrail stat $(ON_DEMO)
	$(BUILD)/coretrail script $(ON_DEMO) --itrace=b -F flags,ip,sym,symoff,addr >$(BUILD)/demo/branches.txt
	@head -8 $(BUILD)/demo/branches.txt
	$(BUILD)/coretrail report $(ON_DEMO) --stdio --sort symbol
	$(BUILD)/coretrail export $(ON_DEMO) --format=svg --title 'huffman: every instruction' -o $(BUILD)/demo/flame.svg
	@echo 'Open $(BUILD)/demo/flame.svg in a browser.'

demo-capture: test-build
	@mkdir -p $(BUILD)/demo
	aarch64-linux-gnu-gcc -O1 -g -ffreestanding -nostdlib -static -fdebug-prefix-map='$(CURDIR)'=. \
		-Wl,-z,max-page-size=4096 -o $(DEMO)/bin/huffman $(DEMO)/huffman.c $(DEMO)/start.S
	PYTHONPATH=tools $(PYTHON) -m tracegen emulate --build $(BUILD) -o $(BUILD)/demo/capture --directory /bin \
		--set timestamps=1 --set context_ids=1 --set cycle_threshold=64 $(DEMO)/bin/huffman
	cp $(BUILD)/demo/capture/perf.data $(BUILD)/demo/capture/truth.instructions $(DEMO)
	$(MAKE) demo
	cp $(BUILD)/demo/flame.svg docs

bench: test-build
	@tools/install-packages bench
	PYTHONPATH=tools $(PYTHON) bench/run.py --build $(BUILD) --perf '$(PERF)' $(BENCH_FLAGS)
