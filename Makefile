# Each target first gets what it lacks. See docs/building.md.

BUILD ?= build/release
JOBS ?= $(shell nproc)
VENV := build/venv
BENCH_VENV := build/bench-venv
ONNX_VENV := build/onnx-venv

# What scripts/setup.sh unpacks when it may not install.
PACKAGES := $(CURDIR)/build/packages
LIBRARIES := $(PACKAGES)/usr/lib/$(shell uname -m)-linux-gnu
SHELL := bash
export PATH := $(PATH):$(PACKAGES)/usr/bin
export LD_LIBRARY_PATH := $(if $(LD_LIBRARY_PATH),$(LD_LIBRARY_PATH):)$(LIBRARIES)
UNPACKED_PYTHON_HEADERS = $(shell compgen -G "$(PACKAGES)/usr/include/python3*/Python.h")

# ccache fails for a user who has no home to write to.
ifeq ($(shell test -w "$$HOME" && echo writable),)
export CCACHE_DIR ?= $(CURDIR)/build/ccache
endif

CONFIGURE := cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(CMAKE_ARGS)
COMPILE := cmake --build $(BUILD) --parallel $(JOBS)
WITH_PYTHON = -DPIPPIN_BUILD_PYTHON=ON -DPython_EXECUTABLE="$(abspath $(VENV))/bin/python" \
  $(if $(UNPACKED_PYTHON_HEADERS),-DPython_INCLUDE_DIR="$(UNPACKED_PYTHON_HEADERS:/Python.h=)")
WITH_PIPPIN := PIPPIN_BUILD_DIR="$(abspath $(BUILD))" PYTHONPATH="$(abspath $(BUILD))/python"
CPP_FILES = $(shell find bench conformance examples include integrations python src tests -name '*.c' -o -name '*.cpp' -o -name '*.h' -o -name '*.hpp')

.PHONY: demo test test-opencl test-aarch64 test-asan test-tsan fuzz fuzz-quick lint format ops-matrix
.PHONY: bench bench-ggml conformance conformance-onnx conformance-ggml conformance-shipping
.PHONY: configure python venv bench-venv onnx-venv cross-tools clang-tools seed-tools
.NOTPARALLEL:

demo:
	@scripts/setup.sh build
	$(CONFIGURE) -DPIPPIN_BUILD_TESTS=OFF -DPIPPIN_BUILD_PYTHON=OFF
	$(COMPILE) --target pippin_cli
	$(BUILD)/bin/pippin run examples/classifier/digits.mlpackage -i examples/classifier/seven.png

# The two suites run side by side, since each keeps only about one core busy.
test: configure
	$(COMPILE)
	$(BUILD)/bin/pippin_tests --gtest_brief=1 &>$(BUILD)/pippin_tests.log & \
	$(WITH_PIPPIN) $(VENV)/bin/python -m pytest -q $(ARGS); python=$$?; \
	wait $$!; cpp=$$?; cat $(BUILD)/pippin_tests.log; exit $$((python || cpp))

lint: configure
	@scripts/setup.sh lint
	@clang-format-19 --dry-run --Werror $(CPP_FILES)
	$(VENV)/bin/ruff format --check --quiet
	$(VENV)/bin/ruff check --quiet
	$(VENV)/bin/mypy
	$(VENV)/bin/python scripts/tidy.py --build $(BUILD) --jobs $(JOBS) $(if $(ALL),--all)

format: venv
	@scripts/setup.sh lint
	@clang-format-19 -i $(CPP_FILES)
	$(VENV)/bin/ruff check --quiet --select I --fix
	$(VENV)/bin/ruff format --quiet

bench: python bench-venv
	$(WITH_PIPPIN) $(BENCH_VENV)/bin/python -m bench $(ARGS)

# ARGS are for one driver, by default the first. One that fails doesn't stop the rest.
DRIVER ?= networks $(if $(ARGS),,layers training digits fine_tuning onnx_nodes coreml_models coreml_tests 'coreml_tests --suite torch' \
  'networks --device opencl --networks resnet18 minilm' replay plan)
conformance: python bench-venv $(if $(ARGS),,test-opencl conformance-shipping)
	status=0; for driver in $(DRIVER); do \
	  $(WITH_PIPPIN) $(BENCH_VENV)/bin/python -m conformance.$$driver $(ARGS) || status=1; \
	done; exit $$status

# The wheel, the sdist and a git URL, each in a clean environment, and Ray. ARGS choose among those.
conformance-shipping: configure
	$(COMPILE) --target pippin_cli pippin_python
	$(WITH_PIPPIN) $(VENV)/bin/python -m conformance.shipping $(ARGS)

# Real models, for which ARGS are, then the clients of ONNX Runtime, and then a served model.
conformance-onnx: python onnx-venv
	$(WITH_PIPPIN) $(ONNX_VENV)/bin/python -m conformance.onnx_models $(ARGS)
	$(if $(ARGS),,$(WITH_PIPPIN) $(ONNX_VENV)/bin/python -m conformance.onnx_clients)
	$(if $(ARGS),,$(WITH_PIPPIN) $(ONNX_VENV)/bin/python -m conformance.onnx_serving)

# The back end for llama.cpp, in a pinned build of that.
conformance-ggml: configure bench-venv
	$(WITH_PIPPIN) $(BENCH_VENV)/bin/python -m conformance.llama_cpp $(ARGS)

# The same in llama-bench, beside ggml's CPU.
bench-ggml: configure bench-venv
	$(WITH_PIPPIN) $(BENCH_VENV)/bin/python -m conformance.llama_cpp.speed $(ARGS)

# Rewrites the table at the end of docs/ops.md.
ops-matrix: configure
	$(COMPILE) --target pippin_cli
	sed '/^| Op |/,$$d' docs/ops.md >$(BUILD)/ops.md
	$(BUILD)/bin/pippin ops support --device cpu --device opencl --output markdown >>$(BUILD)/ops.md
	mv $(BUILD)/ops.md docs/ops.md

# Whatever the C++ tests hold the CPU to, on OpenCL too.
test-opencl: configure
	$(COMPILE) --target pippin_tests
	PIPPIN_TEST_OPENCL=all PIPPIN_TEST_SEEDS=40 $(BUILD)/bin/pippin_tests --gtest_brief=1

# The CPU's tests, with fewer random graphs, on an emulated core that has only ARMv8.0.
# qemu 7.2 aborts when the child of a fork starts a thread, so that test is left out.
AARCH64 := build/aarch64
GOOGLETEST = $(firstword $(wildcard /usr/src/googletest $(PACKAGES)/usr/src/googletest))
test-aarch64: export CMAKE_TOOLCHAIN_FILE = $(CURDIR)/cmake/aarch64.cmake
test-aarch64: export PIPPIN_TEST_SEEDS ?= 40
test-aarch64: cross-tools
	cmake -S . -B $(AARCH64) -G Ninja --log-level=WARNING -DPIPPIN_CPU_TESTS_ONLY=ON \
	  -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" -DFETCHCONTENT_SOURCE_DIR_GOOGLETEST=$(GOOGLETEST) \
	  $(CMAKE_ARGS)
	cmake --build $(AARCH64) --parallel $(JOBS)
	env -u PIPPIN_TEST_OPENCL qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu \
	  $(AARCH64)/bin/pippin_tests --gtest_brief=1 --gtest_filter='-*AfterAFork' $(ARGS)

# $(call instrumented,FOLDER,SANITIZER,TARGETS,CMAKE ARGUMENTS) builds with clang.
CLANG ?= clang++-19
define instrumented
cmake -S . -B $(1) -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=$(CLANG) -DPIPPIN_SANITIZE=$(2) $(4)
cmake --build $(1) --parallel $(JOBS) --target $(3)
endef
ASAN := build/asan
test-asan test-tsan: export PIPPIN_TEST_OPENCL = none
test-asan test-tsan: export PIPPIN_TEST_SEEDS ?= 40

# Under a sanitizer's dlopen, NVRTC cannot find its own parts. Python itself leaks,
# and what installs Pippin would link uninstrumented programs with it.
test-asan: export UBSAN_OPTIONS = halt_on_error=1:print_stacktrace=1
test-asan: export ASAN_OPTIONS = allocator_may_return_null=1
test-asan: clang-tools
	$(call instrumented,$(ASAN),address,all,$(WITH_PYTHON))
	$(ASAN)/bin/pippin_tests --gtest_brief=1 --gtest_filter='-CudaKernels.*'
	LD_PRELOAD="$(abspath $(ASAN))/libclang_rt.asan.so" ASAN_OPTIONS=$$ASAN_OPTIONS:detect_leaks=0 \
	  PIPPIN_BUILD_DIR="$(abspath $(ASAN))" PYTHONPATH="$(abspath $(ASAN))/python" \
	  $(VENV)/bin/python -m pytest -q --capture=sys \
	  --ignore=tests/python/test_{c_api,install,packaging}.py $(ARGS)

# ThreadSanitizer cannot follow threads that the child of a fork starts.
test-tsan: clang-tools
	$(call instrumented,build/tsan,thread,pippin_tests)
	TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1 \
	  build/tsan/bin/pippin_tests --gtest_brief=1 --gtest_filter='-*Fork*:CudaKernels.*' $(ARGS)

FUZZ = $(WITH_PIPPIN):.:tests/python $(VENV)/bin/python tests/fuzz/run.py --jobs $(JOBS)
FUZZ_SECONDS ?= 60
fuzz: seed-tools clang-tools
	$(call instrumented,$(ASAN),address,pippin_fuzz,$(WITH_PYTHON))
	$(FUZZ) --build $(ASAN) --seconds $(FUZZ_SECONDS) $(ARGS)

# Only the parsers' own files are compiled again, and the mutations are seeded.
fuzz-quick: seed-tools clang-tools
	$(call instrumented,build/fuzz,address,pippin_fuzz,-DPIPPIN_FUZZ_BASE="$(abspath $(BUILD))")
	$(FUZZ) --build build/fuzz --runs 2000 $(ARGS)

seed-tools: python
	$(COMPILE) --target pippin_cli

clang-tools: venv
	@scripts/setup.sh sanitize

cross-tools:
	@scripts/setup.sh aarch64

configure: venv
	$(CONFIGURE) -DPIPPIN_BUILD_TESTS=ON $(WITH_PYTHON)

# The package, importable from $(BUILD)/python.
python: configure
	$(COMPILE) --target pippin_python

venv:
	@scripts/setup.sh test
	@scripts/setup.sh venv $(VENV) requirements-dev.txt

bench-venv:
	@scripts/setup.sh venv $(BENCH_VENV) bench/requirements.txt

onnx-venv: bench-venv
	@scripts/setup.sh venv $(ONNX_VENV) conformance/onnx-requirements.txt $(BENCH_VENV)
