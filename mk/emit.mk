# The tests of the probe emitters.

TEST_PACKAGES += libcapstone-dev

EMIT_RUN := $(BUILD)/tests/jit_iface/plain_emit_run
$(EMIT_RUN): $(BUILD)/obj/tests/jit_iface/machine.o
$(EMIT_RUN): LDLIBS += -Wl,--wrap=em_counter_trip,--wrap=em_value_trip
TEST_NEEDS += $(if $(filter tests/jit_iface/test_emit_p%,$(ONLY)),$(EMIT_RUN))
TESTS_emulated += tests/jit_iface/test_emit_processors.sh

ifneq ($(call have_headers,capstone/platform.h),)
$(BUILD)/tests/jit_iface/test_emit: LDLIBS += -lcapstone
else
UNBUILT += tests/jit_iface/test_emit.c
endif
