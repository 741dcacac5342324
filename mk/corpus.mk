# The real programs that em-run is shown and measured on. Their source comes from Debian packages.

WORKLOAD_FLAGS := -O2 -I. -isystem /usr/share/duktape -isystem /usr/include/stb
LINT_FLAGS += -isystem /usr/share/duktape

# Bitcode is what clang's front end makes for -O2, before any optimisation: the input of a JIT.
define workload_rules
$(BUILD)/workloads/%.bc: $(1) bench/workloads/laps.h $(2)
	@mkdir -p $$(@D)
	$(CLANG) $(WORKLOAD_FLAGS) -Xclang -disable-llvm-passes -emit-llvm -c $$< -o $$@
endef
$(eval $(call workload_rules,bench/workloads/%.c))
$(eval $(call workload_rules,bench/corpus/%.c,bench/corpus/driver.h))
$(eval $(call workload_rules,bench/corpus/%.cpp,bench/corpus/driver.h))
$(eval $(call workload_rules,bench/small/%.c,bench/corpus/driver.h bench/small/small.h))
$(eval $(call workload_rules,bench/small/%.cpp,bench/corpus/driver.h bench/small/small.h))

$(BUILD)/workloads/%.native: $(BUILD)/workloads/%.bc
	$(CLANG) -O2 $< -Wl,--as-needed -lstdc++ -lm -o $@

demo: packages-DEMO
	@echo "Building libem, and turning Duktape, a JavaScript engine, into LLVM bitcode."
	@$(MAKE) -s $(PARALLEL) all $(BUILD)/workloads/js.bc
	@BUILD='$(BUILD)' scripts/demo.sh

# Lua, SQLite, bzip2 and zstd. Their source is downloaded, so `make test` leaves them out.
applications: packages-APPLICATIONS
	@BUILD='$(BUILD)' CLANG='$(CLANG)' bench/applications/build.sh

check-applications: applications
	@$(MAKE) -s $(PARALLEL) $(BUILD)/bin/em-run $(BUILD)/tests/em-run/settle.so
	@BUILD='$(abspath $(BUILD))' bench/applications/check.sh $(ONLY)

.PHONY: demo applications check-applications
