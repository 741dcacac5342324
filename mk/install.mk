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

HEADERS := $(filter-out $(UNBUILT),$(wildcard include/em/*.h))
MAN_PAGES := $(patsubst $(BUILD)/bin/%,$(BUILD)/man/%.1,$(INSTALL_PROGRAMS))
CMAKE_FILES := em-config.cmake em-config-version.cmake
CMAKEDIR = $(LIBDIR)/cmake/em

PRODUCTS += $(MAN_PAGES)

$(BUILD)/man/%.1: $(BUILD)/bin/% scripts/help-to-man.awk
	@mkdir -p $(@D)
	$< --help >$@.txt && awk -v name=$* -v version=$(VERSION) -f scripts/help-to-man.awk $@.txt >$@

# $(call shipped,COMMAND,FOLDER,FILES) applies a command to the installed files. Folders are quoted
# and never pass through make's lists, so they may hold spaces.
shipped = $(1) $(foreach file,$(notdir $(3)),'$(DESTDIR)$(2)/$(file)')
copy = $(if $(3),install -d '$(DESTDIR)$(2)' && install -m $(1) $(3) '$(DESTDIR)$(2)')

define install_library
$(call copy,644,$(LIBDIR),$(addprefix $(BUILD)/lib/lib$(1),.a .so.$(VERSION)))
$(call shipped,ln -sf lib$(1).so.$(VERSION),$(LIBDIR),lib$(1).so.$(ABI))
$(call shipped,ln -sf lib$(1).so.$(VERSION),$(LIBDIR),lib$(1).so)
@$(call describe,$(1),$(LIBDIR),$(INCLUDEDIR)) >'$(DESTDIR)$(LIBDIR)/pkgconfig/$(1).pc'

endef

install: $(PRODUCTS)
	install -d '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(CMAKEDIR)'
	$(foreach name,$(LIBRARIES),$(call install_library,$(name)))
	$(call copy,644,$(INCLUDEDIR)/em,$(HEADERS))
	$(call copy,755,$(BINDIR),$(INSTALL_PROGRAMS))
	$(call copy,644,$(MANDIR)/man1,$(MAN_PAGES))
	@for file in $(CMAKE_FILES); do \
		sed -e 's|@VERSION@|$(VERSION)|; s|@ABI@|$(ABI)|' \
			-e "s|@INCLUDEDIR@|$$(realpath -ms --relative-to='$(LIBDIR)' '$(INCLUDEDIR)')|" \
			-e 's|@LIBRARIES@|$(foreach name,$(LIBRARIES),\n_em_import($(name) $(LIBS_$(name))))|' \
			packaging/$$file.in >'$(DESTDIR)$(CMAKEDIR)'/$$file || exit; \
	done
	@$(call shipped,chmod 644,$(CMAKEDIR),$(CMAKE_FILES))
	@$(call shipped,chmod 644,$(LIBDIR)/pkgconfig,$(LIBRARIES:=.pc))
	@$(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || /sbin/ldconfig)

uninstall:
	$(call shipped,rm -f,$(LIBDIR),$(foreach end,a so so.$(ABI) so.$(VERSION),$(LIBRARIES:%=lib%.$(end))))
	$(call shipped,rm -f,$(LIBDIR)/pkgconfig,$(LIBRARIES:=.pc))
	$(call shipped,rm -f,$(CMAKEDIR),$(CMAKE_FILES))
	$(call shipped,rm -f,$(INCLUDEDIR)/em,$(HEADERS))
	$(call shipped,rm -f,$(BINDIR),$(INSTALL_PROGRAMS))
	$(call shipped,rm -f,$(MANDIR)/man1,$(MAN_PAGES))
	@rmdir '$(DESTDIR)$(INCLUDEDIR)/em' '$(DESTDIR)$(CMAKEDIR)' 2>/dev/null || :

# The latest commit, so that the same commit always gives the same archive.
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=libem-$(VERSION)/ -o $(BUILD)/libem-$(VERSION).tar.gz HEAD

amalgamation:
	CC='$(CC) $(CPPFLAGS)' scripts/amalgamate.sh $(BUILD)/amalgamation $(VERSION) $(CORE_SOURCES)

.PHONY: install uninstall dist amalgamation
