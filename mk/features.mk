# Which optional packages are present. `make HAVE_LLVM=` leaves one out all the same.

# $(call have_headers,HEADERS[,FLAGS]) is "yes" or empty.
have_headers = $(shell $(CC) $(CPPFLAGS) $(2) $(addprefix -include ,$(1)) -E -x c /dev/null \
	>/dev/null 2>&1 && echo yes)
have_program = $(if $(shell command -v $(1)),yes)

LLVM_CONFIG ?= llvm-config-19
CLANG ?= clang-19

ifneq ($(call have_program,$(LLVM_CONFIG)),)
LLVM_CFLAGS := -isystem $(shell $(LLVM_CONFIG) --includedir)
LLVM_LIBS := $(shell $(LLVM_CONFIG) --ldflags --libs)
HAVE_LLVM := $(call have_headers,llvm-c/Types.h,$(LLVM_CFLAGS))
endif
HAVE_JEMALLOC := $(call have_headers,jemalloc/jemalloc.h)
HAVE_JANSSON := $(call have_headers,jansson.h)
HAVE_PROTOBUF_C := $(call have_headers,protobuf-c/protobuf-c.h)
HAVE_LIBIBERTY := $(call have_headers,libiberty/demangle.h)
HAVE_ZLIB := $(call have_headers,zlib.h)
HAVE_CRITERION := $(call have_headers,criterion/types.h)

CORE_ONLY := HAVE_LLVM= HAVE_JEMALLOC= HAVE_JANSSON= HAVE_POSTGRES=
