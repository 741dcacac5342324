# Installing and packaging.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man

# $(call describe,LIBRARY,LIBDIR,INCLUDEDIR) prints a pkg-config file.
describe = printf '%s\n' 'libdir=$(2)' 'includedir=$(3)' '' 'Name: lib$(1)' \
	'Description: $(DESCRIPTION_$(1))' 'Version: $(VERSION)' \
	$(if $(filter-out em,$(1)),'Requires: em = $(VERSION)') 'Cflags: -I"$${includedir}"' \
	'Libs: -L"$${libdir}" -l$(1)' 'Libs.private: $(LIBS_$(1))'

# For programs that use the build folder in place.
$(BUILD)/lib/pkgconfig/%.pc: include/em/base.h
	@mkdir -p $(@D)
	@$(call describe,$*,$(abspath $(BUILD)/lib),$(abspath include)) >$@
