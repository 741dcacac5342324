# make            the core, and each optional product whose packages are present
# make test       installs the Debian packages that it lacks, then runs `make check`
# make check      builds and runs the tests; ONLY='tests/em tests/base/test_a' picks them by prefix
# make demo       tiers up a JavaScript engine, and shows what happened
# make lint       clang-format and clang-tidy; ONLY picks files by prefix
# make install, uninstall, dist, amalgamation, clean: see docs/building.md
#
# WERROR=1 makes warnings errors. SAN=address (with undefined) or SAN=thread builds in build/$(SAN).
#
# An optional part has a fragment, mk/PART.mk, which is included below and adds to these lists:
#
#   PRODUCTS           files that plain `make` builds
#   INSTALL_PROGRAMS   programs to install, each with a man page made from its --help
#   UNBUILT            patterns (with %) of sources, headers and tests whose packages are absent:
#                      they are not linted or installed, and such tests are reported as skipped
#   TEST_NEEDS         other files to build before the tests run, such as plug-ins
#   TESTS_address, TESTS_thread, TESTS_emulated
#                      test scripts to run in that build too; C tests need no entry
#   LINT_FLAGS, LINT_NEEDS
#                      compiler flags and generated headers that clang-tidy needs
#
# For example, with the HAVE_ variables of mk/features.mk and its packages in mk/packages.mk:
#
#   ifdef HAVE_ZLIB
#   $(eval $(call library,em-zip,$(call objects,zip/*.c),-lz,Compression for libem))
#   $(BUILD)/obj/zip/%.o: EM_CFLAGS += -DZLIB_CONST
#   $(BUILD)/bin/em-zip: $(call objects,tools/em-zip/*.c) $(BUILD)/lib/libem-zip.a $(LIBEM)
#   	$(call link,-lz)
#   $(filter $(BUILD)/tests/zip/%,$(TEST_PROGRAMS)): $(BUILD)/lib/libem-zip.a
#   $(BUILD)/tests/zip/%: LDLIBS += -lz
#   PRODUCTS += $(BUILD)/bin/em-zip
#   INSTALL_PROGRAMS += $(BUILD)/bin/em-zip
#   else
#   UNBUILT += zip/% tools/em-zip/% tests/zip/% include/em/zip.h
#   endif

BUILD ?= build$(if $(SAN),/$(SAN))
CFLAGS ?= -O2 -g

VERSION := $(shell sed -n 's/.*EM_VERSION_STRING "\(.*\)"/\1/p' include/em/base.h)
ABI := 0

SAN_FLAGS_address := -fsanitize=address,undefined -fno-sanitize-recover=all
SAN_FLAGS_thread := -fsanitize=thread
WARNINGS := -Wall -Wextra -Wconversion $(if $(WERROR),-Werror)
LANGUAGE := -std=c11 -D_GNU_SOURCE -Iinclude -I.
EM_CFLAGS = $(LANGUAGE) -fPIC -fvisibility=hidden -fno-semantic-interposition -pthread -fexceptions \
	$(WARNINGS) $(SAN_FLAGS_$(SAN)) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) -pthread -Wl,--build-id $(SAN_FLAGS_$(SAN)) $(LDFLAGS)

CORE_FOLDERS := base observe collectors em jit_iface
CORE_SOURCES := $(filter-out base/shared/% em/jemalloc/% jit_iface/llvm/%, \
	$(foreach folder,$(CORE_FOLDERS),$(sort $(wildcard $(folder)/*.c $(folder)/*/*.c))))
LIBEM := $(BUILD)/lib/libem.a

# $(call objects,GLOBS) names the objects of the sources that match.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(1))))

# $(call link,FLAGS) is the recipe of a program. The core comes last, as other archives use it.
define link
@mkdir -p $(@D)
$(LINK) $(filter %.o,$^) $(filter-out $(LIBEM),$(filter %.a,$^)) $(filter $(LIBEM),$^) \
	$(1) $(LDLIBS) -lm -o $@
endef

# $(eval $(call library,NAME,OBJECTS,LINK FLAGS,DESCRIPTION)) builds and installs libNAME.a,
# libNAME.so and NAME.pc. A shared library other than the core calls libem.so, and takes a private
# copy of the stateless helpers of base/ from libem.a.
define library
LIBRARIES += $(1)
PRODUCTS += $(addprefix $(BUILD)/lib/,lib$(1).a lib$(1).so pkgconfig/$(1).pc)
LIBS_$(1) := $(3)
DESCRIPTION_$(1) := $(4)
$(BUILD)/lib/lib$(1).a: $(2)
$(BUILD)/lib/lib$(1).so.$(VERSION): $(2) $(if $(filter-out em,$(1)),$(BUILD)/lib/libem.so $(LIBEM))
endef

CORE := $(call objects,$(CORE_SOURCES))
TEST_SOURCES := $(sort $(shell find tests -name 'test_*.c' -o -name 'plain_*.c'))
TEST_PROGRAMS := $(TEST_SOURCES:%.c=$(BUILD)/%)
BENCH_PROGRAMS := $(patsubst bench/%.c,$(BUILD)/bin/bench-%,$(wildcard bench/*.c))

all:

$(eval $(call library,em,$(CORE),-pthread -lm,Profiling and tiering for interpreters and JITs))

$(BUILD)/lib/libem.so.$(VERSION): $(call objects,base/shared/*.c)

# So that a host's linker can leave out the functions that it does not call.
$(CORE): EM_CFLAGS += -ffunction-sections -fdata-sections

# Exported, so that the other shared libraries use the core's thread-local state and not a copy of it.
$(BUILD)/obj/base/error.o $(BUILD)/obj/base/call.o $(BUILD)/obj/base/lock.o: EM_CFLAGS += -fvisibility=default

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(EM_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/lib/%.a:
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/lib/lib%.so.$(VERSION): packaging/exports.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,lib$*.so.$(ABI),--version-script=$<,--exclude-libs,ALL \
		$(if $(SAN),,-Wl,--no-undefined) $(filter-out $<,$^) $(LIBS_$*) -o $@

$(BUILD)/lib/%.so: $(BUILD)/lib/%.so.$(VERSION)
	ln -sf $(<F) $@.$(ABI) && ln -sf $(<F) $@

$(BUILD)/lib/libsupport.a: $(call objects,tests/support/*.c)

$(TEST_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/lib/libsupport.a $(LIBEM)
	$(call link,$(if $(filter test_%,$(@F)),-lcriterion))

$(BUILD)/bin/bench-%: $(BUILD)/obj/bench/%.o $(call objects,bench/support/*.c) $(LIBEM)
	$(call link)

# The first two define what fragments use, and the last two use what fragments define.
BEFORE_PARTS := mk/features.mk mk/packages.mk
AFTER_PARTS := mk/install.mk mk/check.mk
include $(BEFORE_PARTS)
include $(filter-out $(BEFORE_PARTS) $(AFTER_PARTS),$(sort $(wildcard mk/*.mk)))
include $(AFTER_PARTS)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

all: $(PRODUCTS)

clean:
	rm -rf $(BUILD)

.PHONY: all clean
.SECONDARY:
.DELETE_ON_ERROR:
.SUFFIXES:
MAKEFLAGS += --no-print-directory
