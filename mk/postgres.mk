# The JIT provider for PostgreSQL 15. A server has no sanitizer, so those builds leave it out.

PG_CONFIG ?= /usr/lib/postgresql/15/bin/pg_config
PG_CFLAGS := -isystem $(shell $(PG_CONFIG) --includedir-server 2>/dev/null || echo .)
HAVE_POSTGRES := $(call have_headers,postgres.h,$(PG_CFLAGS))

ifeq ($(HAVE_POSTGRES)$(SAN)$(EMULATOR),yes)
# PostgreSQL's headers need GNU C and these two flags, and leave it to a module to export its names.
$(BUILD)/obj/examples/postgres/%.o: EM_CFLAGS += $(PG_CFLAGS) -std=gnu11 -fno-strict-aliasing -fwrapv \
	-fvisibility=default
$(BUILD)/tidy/examples/postgres/%.ok: LINT_FLAGS += $(PG_CFLAGS) -std=gnu11

$(BUILD)/lib/postgres/em_jit.so: $(call objects,examples/postgres/*.c) $(LIBEM)
	$(call link,-shared -Xlinker --exclude-libs=ALL)

PRODUCTS += $(BUILD)/lib/postgres/em_jit.so
else
UNBUILT += examples/postgres/% tests/examples/test_postgres%
endif
