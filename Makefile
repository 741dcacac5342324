# Builds everything under $(BUILD). SAN=address or SAN=thread makes a sanitized build beside it.
BUILD ?= build$(if $(SAN),/$(SAN))
CFLAGS ?= -O2 -g

SAN_FLAGS_address := -fsanitize=address,undefined -fno-sanitize-recover=all
SAN_FLAGS_thread := -fsanitize=thread
WARNINGS := -Wall -Wextra -Wconversion -Werror
EM_CFLAGS = -std=c11 -D_GNU_SOURCE -Iinclude -I. -fPIC -fvisibility=hidden -pthread $(WARNINGS) \
	$(SAN_FLAGS_$(SAN)) $(CFLAGS)
LINK = $(CC) -pthread $(SAN_FLAGS_$(SAN)) $(LDFLAGS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
CORE := $(call objects,base/*.c observe/*.c collectors/*.c em/*.c jit_iface/*.c)

all: $(BUILD)/lib/libem.a

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(EM_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/lib/libem.a: $(CORE)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/lib/libsupport.a: $(call objects,tests/support/*.c)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(BUILD)/lib/libsupport.a $(BUILD)/lib/libem.a
	@mkdir -p $(@D)
	$(LINK) $^ $(LDLIBS) $(if $(filter test_%,$(@F)),-lcriterion) -lm -o $@

$(BUILD)/bin/bench-%: $(BUILD)/obj/bench/%.o $(call objects,bench/support/*.c) $(BUILD)/lib/libem.a
	@mkdir -p $(@D)
	$(LINK) $^ $(LDLIBS) -lm -o $@

include $(wildcard mk/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

.PHONY: all
.SECONDARY:
