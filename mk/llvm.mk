# libem-llvm and em-run. The stubs and the linker are for x86-64.

ifneq ($(and $(HAVE_LLVM),$(filter x86_64-%,$(shell $(CC) -dumpmachine))),)
LLVM_PART := $(call objects,jit_iface/llvm/*.c jit_iface/llvm/*/*.c)
$(eval $(call library,em-llvm,$(LLVM_PART),$(LLVM_LIBS) -lgcc_s -lm,Tiered execution of LLVM modules))
$(BUILD)/obj/jit_iface/llvm/%.o $(BUILD)/obj/tests/jit_iface/llvm/%.o: EM_CFLAGS += $(LLVM_CFLAGS)
LINT_FLAGS += $(LLVM_CFLAGS)
$(BUILD)/tidy/tests/programs/%.cpp.ok: LINT_FLAGS += -std=c++20

# Loading the shared LLVM is a good part of a short run, so em-run takes what it needs from LLVM's
# archives, if they are installed. `make LLVM_ARCHIVES=` gives a far smaller program.
LLVM_ARCHIVES := $(if $(SAN),,$(shell $(LLVM_CONFIG) --link-static --libfiles \
	x86 passes bitreader bitwriter 2>/dev/null))

# The program and its libraries would find the symbols of any shared library that em-run needs, such
# as zlib's crc32(). $(call archive_or,NAME,SHARED) prefers an archive, whose symbols can be hidden.
archive_or = $(or $(realpath $(filter /%,$(shell $(CC) -print-file-name=lib$(1).a))),$(2))
STATIC_LLVM := -Wl,--gc-sections,--exclude-libs,ALL $(LLVM_ARCHIVES) \
	$(call archive_or,z,-l:libz.so.1) $(call archive_or,zstd,-l:libzstd.so.1)

# jemalloc serves libem alone, so that the program has the malloc and the operator new of its native
# build. Its archive is cut down to the functions that libem calls; its shared library comes last.
JEMALLOC_ARCHIVE := $(if $(JEMALLOC_LIBS),$(call archive_or,jemalloc_pic))
JEMALLOC_CALLS := mallocx dallocx mallctl
PRIVATE_JEMALLOC := $(if $(JEMALLOC_ARCHIVE),$(BUILD)/obj/private-jemalloc.a)
$(BUILD)/obj/private-jemalloc.a: $(JEMALLOC_ARCHIVE)
	@mkdir -p $(@D)
	$(LD) -r $(JEMALLOC_CALLS:%=-u %) $< -o $(@:.a=.o)
	objcopy --strip-debug $(JEMALLOC_CALLS:%=--keep-global-symbol=%) $(@:.a=.o)
	$(AR) rcs $@ $(@:.a=.o)

RUN_LIBS := -Wl,--wrap=pthread_create,--wrap=mmap $(if $(LLVM_ARCHIVES),$(STATIC_LLVM),$(LLVM_LIBS)) \
	-Wl,--push-state,--no-as-needed -lc -lm -l:libstdc++.so.6 -Wl,--pop-state \
	$(if $(PRIVATE_JEMALLOC),-Xlinker --exclude-libs=private-jemalloc.a,$(JEMALLOC_LIBS))
$(BUILD)/obj/tools/em-run/%.o: EM_CFLAGS += $(JEMALLOC_CFLAGS)

# Profiler modules that em-run loads call libem, so it exports all of it.
$(BUILD)/bin/em-run: $(call objects,tools/em-run/*.c) $(LLVM_PART) $(CORE) $(JEMALLOC_ADAPTER) \
		$(PRIVATE_JEMALLOC)
	$(call link,-rdynamic $(RUN_LIBS))

$(BUILD)/tests/em-run/settle.so: $(BUILD)/obj/tests/em-run/settle.o
	@mkdir -p $(@D)
	$(LINK) -shared $< -o $@
TEST_NEEDS += $(BUILD)/tests/em-run/settle.so

$(filter $(BUILD)/tests/jit_iface/llvm/%,$(TEST_PROGRAMS)): $(BUILD)/lib/libem-llvm.a
$(BUILD)/tests/jit_iface/llvm/%: LDLIBS += $(LLVM_LIBS)

LLVM_HOSTS := $(BUILD)/bin/example-queries $(BUILD)/bin/bench-modules
$(call objects,examples/queries.c bench/modules.c): EM_CFLAGS += $(LLVM_CFLAGS)
$(LLVM_HOSTS): $(BUILD)/lib/libem-llvm.a
$(LLVM_HOSTS): LDLIBS += $(LLVM_LIBS)
$(BUILD)/bin/example-queries: $(call objects,examples/queries.c) $(LIBEM)
	$(call link)
TESTS_address += tests/examples/test_queries.sh

PRODUCTS += $(BUILD)/bin/em-run $(BUILD)/bin/example-queries
INSTALL_PROGRAMS += $(BUILD)/bin/em-run
else
UNBUILT += jit_iface/llvm/% tools/em-run/% tests/jit_iface/llvm/% tests/em-run/% tests/programs/% \
	include/em/llvm.h examples/queries.c tests/examples/test_queries.sh bench/modules.c
endif
