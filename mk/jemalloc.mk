# libem-jemalloc. A sanitizer has its own malloc and is blind to jemalloc's, so it is left out there.

ifeq ($(HAVE_JEMALLOC)$(SAN)$(EMULATOR),yes)
$(eval $(call library,em-jemalloc,$(call objects,em/jemalloc/*.c),-ljemalloc,A jemalloc arena for libem))

# A program that reaches jemalloc only through the shared library keeps libc's malloc, so it must
# not get jemalloc's operator new: LLVM, for one, passes what that returns to free().
$(BUILD)/lib/libem-jemalloc.so.$(VERSION): LIBS_em-jemalloc := \
	-Wl,--push-state,--no-as-needed -l:libstdc++.so.6 -Wl,--pop-state -ljemalloc

# For a program that uses the arena where it is built: its archive, its flags, and its define.
JEMALLOC_ADAPTER := $(BUILD)/lib/libem-jemalloc.a
JEMALLOC_LIBS := -ljemalloc
JEMALLOC_CFLAGS := -DHAVE_JEMALLOC

$(filter $(BUILD)/tests/em/jemalloc/%,$(TEST_PROGRAMS)): $(JEMALLOC_ADAPTER)
$(BUILD)/tests/em/jemalloc/%: LDLIBS += $(JEMALLOC_LIBS)
$(BUILD)/bin/bench-tables: $(JEMALLOC_ADAPTER)
$(BUILD)/bin/bench-tables: LDLIBS += $(JEMALLOC_LIBS)
$(BUILD)/obj/bench/tables.o: EM_CFLAGS += $(JEMALLOC_CFLAGS)
else
UNBUILT += em/jemalloc/% tests/em/jemalloc/% include/em/jemalloc.h
endif
