# The example profiler module, and the host that outside tools watch in tests.

$(BUILD)/lib/libem-module-slow.so: $(BUILD)/obj/examples/module.o
	@mkdir -p $(@D)
	$(LINK) -shared $< -o $@

$(BUILD)/tests/observe/watched: $(BUILD)/obj/tests/observe/watched.o $(LIBEM)
	$(call link)

$(BUILD)/obj/tests/observe/%.o: EM_CFLAGS += -fno-omit-frame-pointer

PRODUCTS += $(BUILD)/lib/libem-module-slow.so
TEST_NEEDS += $(BUILD)/tests/observe/watched

# The programs of bench/events.sh.
EVENTS := $(BUILD)/bench/events
BENCH_SUPPORT := $(call objects,bench/support/*.c)
MONO_CFLAGS := -isystem /usr/include/mono-2.0

$(EVENTS)/ours: $(BUILD)/obj/bench/events/ours.o $(BENCH_SUPPORT) $(LIBEM)
	$(call link)

$(EVENTS)/lttng: $(BUILD)/obj/bench/events/lttng.o $(BENCH_SUPPORT) $(LIBEM)
	$(call link,-llttng-ust)

$(BUILD)/obj/bench/events/mono_profiler.o: EM_CFLAGS += $(MONO_CFLAGS)
$(EVENTS)/libmono-profiler-count.so: $(BUILD)/obj/bench/events/mono_profiler.o
	@mkdir -p $(@D)
	$(LINK) -shared $< -o $@

$(EVENTS)/Calls.exe: bench/events/Calls.cs $(EVENTS)/libmono-profiler-count.so
	mcs -optimize+ -out:$@ $<

bench-events: $(EVENTS)/ours

ifneq ($(call have_headers,mono/metadata/profiler.h,$(MONO_CFLAGS)),)
bench-events: $(if $(call have_program,mcs),$(EVENTS)/Calls.exe)
LINT_FLAGS += $(MONO_CFLAGS)
else
UNBUILT += bench/events/mono_profiler.c
endif

ifneq ($(call have_headers,lttng/tracepoint.h),)
bench-events: $(if $(call have_program,lttng-sessiond),$(EVENTS)/lttng)
else
UNBUILT += bench/events/lttng%
endif

BENCH_PROGRAMS += bench-events

.PHONY: bench-events
