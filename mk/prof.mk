# em-prof, and the programs that make profiles for its tests and its benchmark.

ifeq ($(HAVE_JANSSON)$(HAVE_PROTOBUF_C)$(HAVE_ZLIB)$(call have_program,protoc-c),yesyesyesyes)
PROF := $(BUILD)/bin/em-prof
PROF_SAMPLE := $(BUILD)/tests/em-prof/sample
PROF_DRIFTING := $(BUILD)/tests/em-prof/drifting
PPROF_CODE := $(BUILD)/generated/pprof.pb-c
DEMANGLE_CFLAGS := $(if $(HAVE_LIBIBERTY),-DHAVE_LIBIBERTY)

$(PPROF_CODE).c $(PPROF_CODE).h &: tools/em-prof/pprof.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(PPROF_CODE).o: $(PPROF_CODE).c
	$(CC) $(EM_CFLAGS) -c $< -o $@

$(BUILD)/obj/tools/em-prof/pprof.o: $(PPROF_CODE).h
$(BUILD)/obj/tools/em-prof/pprof.o: EM_CFLAGS += -isystem $(BUILD)/generated
$(BUILD)/obj/tools/em-prof/symbol.o: EM_CFLAGS += $(DEMANGLE_CFLAGS)
$(BUILD)/obj/tools/em-prof/report.o: $(wildcard tools/em-prof/page/*)

$(PROF): $(call objects,tools/em-prof/*.c tools/em-prof/replay/*.c) $(PPROF_CODE).o $(LIBEM)
	$(call link,-ljansson -lprotobuf-c -lz -lresolv $(if $(HAVE_LIBIBERTY),-liberty) $(JEMALLOC_LIBS))

$(PROF_SAMPLE): $(call objects,tests/em-prof/sample.c tests/em-prof/sample_host.c) $(LIBEM)
	$(call link)

$(PROF_DRIFTING): $(call objects,tests/em-prof/drifting.c) $(BUILD)/lib/libsupport.a $(LIBEM)
	$(call link)

$(BUILD)/tests/em-prof/recorded: $(call objects,tests/em-prof/recorded.c) $(BUILD)/lib/libsupport.a $(LIBEM)
	$(call link)

$(BUILD)/bench/replay: $(call objects,bench/policy/*.c bench/support/bench.c tools/em-prof/replay/*.c \
	tools/em-prof/support.c) $(LIBEM)
	$(call link)

PRODUCTS += $(PROF)
INSTALL_PROGRAMS += $(PROF)
TEST_NEEDS += $(BUILD)/tests/em-prof/recorded $(PROF_SAMPLE) $(PROF_DRIFTING)
BENCH_PROGRAMS += $(BUILD)/bench/replay $(PROF) $(PROF_SAMPLE)
TESTS_address += tests/em-prof/test_commands.sh tests/em-prof/test_export.sh tests/em-prof/test_time.sh
TESTS_address += tests/em-prof/test_tune.sh
TESTS_thread += tests/em-prof/test_commands.sh
LINT_FLAGS += -isystem $(BUILD)/generated $(DEMANGLE_CFLAGS)
LINT_NEEDS += $(PPROF_CODE).h
else
UNBUILT += tools/em-prof/% tests/em-prof/%
endif
