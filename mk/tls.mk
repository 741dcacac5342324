# How libem reaches its thread-locals. One initial-exec access makes dlopen() look for static room for
# all of a plug-in's thread-locals, so only code that signal handlers run has that model: a dynamic
# block is allocated at its first use.
$(foreach folder,sampling trace modules,$(BUILD)/obj/observe/$(folder)/%.o): EM_CFLAGS += -ftls-model=initial-exec

# Elsewhere, hot paths use TLS descriptors, which an executable's linker turns into constants. They
# are AArch64's default. On x86-64, glibc before 2.40 may change vector registers when it resolves
# one, so these files use none.
TLS_DESCRIPTORS := -mtls-dialect=gnu2 -mgeneral-regs-only
ifneq ($(call have_headers,stddef.h,$(TLS_DESCRIPTORS)),)
$(call objects,collectors/lanes.c collectors/access/access.c observe/observer.c \
	jit_iface/exported.c jit_iface/harmony/*.c): EM_CFLAGS += $(TLS_DESCRIPTORS)
endif

# Benchmarks are programs, and reach thread-locals as any program does.
$(BUILD)/obj/bench/%.o: EM_CFLAGS += -ftls-model=initial-exec
