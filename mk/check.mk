# The tests and the linters.

# Uses every core, unless make was given -j.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

chosen = $(if $(ONLY),$(filter $(addsuffix %,$(ONLY)),$(1)),$(1))

# ThreadSanitizer changes what _exit() and vfork() do, so the tests of the process are left out there.
SANITIZED_SCRIPTS := tests/programs/test_programs.sh \
	$(patsubst %,tests/em-run/test_%.sh,code_cache command_line lcov loader modules tiers)
TESTS_address += $(SANITIZED_SCRIPTS) tests/programs/test_csmith.sh tests/em-run/test_process.sh
TESTS_thread += $(SANITIZED_SCRIPTS)

# Criterion runs under neither ThreadSanitizer nor an emulator.
TESTS := $(if $(filter thread,$(SAN))$(EMULATOR),$(foreach source,$(TEST_SOURCES), \
	$(if $(filter plain_%,$(notdir $(source))),$(source))),$(TEST_SOURCES))
TESTS += $(if $(SAN)$(EMULATOR),$(TESTS_$(or $(SAN),emulated)), \
	$(sort $(shell find tests -name 'test_*.sh')))
TESTS := $(call chosen,$(TESTS))

ifdef NO_UNWINDER
UNBUILT += tests/jit_iface/plain_emit_unwind.c
endif
ifndef HAVE_CRITERION
UNBUILT += $(foreach source,$(TEST_SOURCES),$(if $(filter test_%,$(notdir $(source))),$(source)))
endif
RUNNABLE := $(filter-out $(UNBUILT),$(TESTS))

test: packages-TEST
	@echo "Building libem and its tests."
	@$(MAKE) -s $(PARALLEL) check

test-programs: $(patsubst %.c,$(BUILD)/%,$(filter %.c,$(RUNNABLE))) $(TEST_NEEDS) \
	$(if $(filter %.sh,$(RUNNABLE)),$(PRODUCTS))

check: test-programs
	@BUILD='$(abspath $(BUILD))' CC='$(CC)' CXX='$(CXX)' CLANG='$(CLANG)' SAN='$(SAN)' \
		EMULATOR='$(EMULATOR)' UNBUILT='$(filter $(UNBUILT),$(TESTS))' \
		scripts/run-tests.sh $(RUNNABLE)

# Everything that compiles, for checking warnings.
everything: all test-programs $(filter-out $(UNBUILT:bench/%.c=$(BUILD)/bin/bench-%),$(BENCH_PROGRAMS))

CODE := $(call chosen,$(sort $(shell find $(wildcard include $(CORE_FOLDERS) tools examples bench \
	tests) -name '*.[ch]' -o -name '*.cpp')))
TIDIED := $(patsubst %,$(BUILD)/tidy/%.ok,$(filter-out $(UNBUILT),$(filter %.c %.cpp,$(CODE))))

lint: lint-format lint-tidy lint-shell

lint-format:
	@clang-format-19 --dry-run --Werror $(CODE)

lint-tidy: $(TIDIED)

lint-shell:
	@shellcheck -x .ci/run $(sort $(shell find scripts bench tests -name '*.sh'))

$(BUILD)/tidy/%.ok: % .clang-tidy $(filter %.h,$(CODE)) | $(LINT_NEEDS)
	@mkdir -p $(@D)
	@clang-tidy-19 --quiet $< -- $(if $(filter %.c,$<),$(LANGUAGE),-std=c++17 -Iinclude -I.) \
		$(LINT_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@

# The core's plain tests, built for AArch64 and run under qemu.
check-aarch64:
	@$(MAKE) check BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar \
		EMULATOR='qemu-aarch64 -L /usr/aarch64-linux-gnu' $(CORE_ONLY)

# The same with musl, which is given uthash and none of glibc's headers. Debian has no unwinder for it.
check-musl:
	@mkdir -p $(BUILD)/musl/include && ln -sf /usr/include/uthash.h /usr/include/utlist.h $(BUILD)/musl/include
	@$(MAKE) check BUILD=$(BUILD)/musl CC=musl-gcc CPPFLAGS='-fno-exceptions -isystem $(BUILD)/musl/include' \
		ONLY='$(or $(ONLY),$(foreach source,$(TEST_SOURCES),$(if $(filter plain_%,$(notdir $(source))),$(source))))' \
		$(CORE_ONLY) NO_UNWINDER=yes

.PHONY: test test-programs check check-aarch64 check-musl everything lint lint-format lint-tidy lint-shell
